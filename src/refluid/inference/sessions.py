"""ONNX Runtime for a Program: a graph for the narrowest inputs that have come so far.

Where image and batch sizes are fixed, ONNX Runtime joins sums into convolutions and computes all
shapes ahead. One sequence needs no padding. So a size is left open only once it has varied.
"""

import threading
from collections.abc import Sequence

from refluid.export import Lowered, input_spec, lod_name, lower
from refluid.export.program import ONE_SEQUENCE, image_axes
from refluid.inference.batches import Batch, spec_in
from refluid.inference.engines import Declined, OnnxEngine, session_options
from refluid.ir import Spec, Variable
from refluid.passes.inference import Frozen

Specs = dict[str, Spec]

_MOST_GRAPHS = 8


def widened(specs: Specs, batch: Batch) -> Specs:
    """`specs` with the batch's depths of LoD, and with the sizes open that it does not share."""

    def widen(spec: Spec, given: Spec) -> Spec:
        if spec.ndim != given.ndim:
            raise Declined  # The passes have relied on the rank.
        opened = {axis for axis, size in enumerate(spec.shape) if size != given.shape[axis]}
        opened.update(image_axes(spec) if opened.intersection(image_axes(spec)) else ())
        shape = (None if axis in opened else size for axis, size in enumerate(spec.shape))
        return spec.with_shape(shape).with_lod_level(given.lod_level)

    gone = {lod_name(name, 0) for name in specs} - batch.keys()
    return {name: widen(specs[name], spec_in(batch, name)) for name in specs if name not in gone}


def lowered(model: Frozen, specs: Specs) -> Lowered:
    weights = {name: value.numpy() for name, value in model.constants.items()}
    return lower(model.program, weights, list(model.feeds), list(model.fetches), specs)


def _one_image(variable: Variable) -> Spec:
    spec = variable.spec
    is_fixed_image = image_axes(spec) and None not in spec.shape[1:]
    return spec.with_dim(0, spec.shape[0] or 1) if is_fixed_image else input_spec(variable)


class Sessions:
    """`current` is the engine. `widen` replaces it, so only one copy of the weights is in use."""

    def __init__(self, model: Frozen, inputs: Sequence[Variable], threads: int | None) -> None:
        self._model, self._threads, self._lock = model, threads, threading.Lock()
        self._tried: tuple[Specs, OnnxEngine | None] = ({}, None)
        self._count = 0
        narrow, usual = ({v.name: form(v) for v in inputs} for form in (_one_image, input_spec))
        narrow |= {lod_name(v.name, 0): ONE_SEQUENCE for v in inputs if v.lod_level == 1}
        try:
            self.current = self._open(narrow)
        except Exception:  # The declared sizes may not fit each other, or the first be no batch.
            if narrow == usual:
                raise
            self.current = self._open(usual)

    def _open(self, specs: Specs) -> OnnxEngine:
        graph = lowered(self._model, specs)
        specs = specs | {name: specs[name].with_lod_level(n) for name, n in graph.inputs.items()}
        return OnnxEngine(graph.session(session_options(self._threads)), specs)

    def widen(self, batch: Batch) -> Batch:
        """Run a batch that `current` may be too narrow for. A graph that succeeds takes its place."""
        with self._lock:
            specs = widened(dict(self.current.specs), batch)
            if specs != self.current.specs:
                if specs != self._tried[0] and self._count < _MOST_GRAPHS:
                    self._tried, self._count = (specs, None), self._count + 1
                    self._tried = specs, self._open(specs)
                tried, engine = self._tried
                if engine is None or tried != specs:
                    raise Declined
                results = engine(batch)
                self.current, self._tried = engine, ({}, None)
                return results
        return self.current(batch)
