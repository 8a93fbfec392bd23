"""Fluid's TracedLayer: a Layer as a Program, from example inputs."""

import itertools
import os
from collections.abc import Sequence
from typing import Any

import torch

from refluid.eager.layer import Layer
from refluid.eager.state import require_imperative
from refluid.eager.tensor import Tensor
from refluid.errors import RefluidError
from refluid.io import inference
from refluid.io.state import PathLike, as_path
from refluid.ir import Program, as_list, current_dialect
from refluid.jit.arguments import Input, as_inputs, bound, map_leaves
from refluid.jit.running import Runner
from refluid.jit.saving import evaluating, scope_of
from refluid.jit.tracing import Trace, trace
from refluid.runtime import Executor
from refluid.values import CPUPlace, scope_guard


class TracedLayer:
    """A Layer as a Program for prediction. `TracedLayer.trace` makes one."""

    def __init__(
        self,
        program: Program,
        parameters: Any,
        feed_names: Sequence[str],
        fetch_names: Sequence[str],
    ) -> None:
        self._program, self._feed_names, self._fetch_names = program, feed_names, fetch_names
        named = parameters if isinstance(parameters, dict) else {p.name: p for p in parameters}
        self._tensors: dict[str, Tensor] = named
        self._runner = Runner(program, feed_names, fetch_names, named)

    @property
    def program(self) -> Program:
        return self._program

    @staticmethod
    def of(found: Trace) -> "TracedLayer":
        feeds, fetches = ([v.name for v in end] for end in (found.inputs, found.outputs))
        return TracedLayer(found.main_program, found.captured, feeds, fetches)

    @staticmethod
    def trace(layer: Layer, inputs: Any) -> tuple[Any, "TracedLayer"]:
        """The layer's outputs for these inputs, and its Program. The batch size stays open."""
        require_imperative("TracedLayer.trace")
        inputs = as_list(inputs)
        outputs = layer(*inputs)

        def traced(batch_is_open: bool) -> Trace:
            numbers = itertools.count()

            def feed(given: Any) -> Any:
                if not isinstance(given, Input):
                    return given
                spec = given.spec.with_dim(0, None) if batch_is_open else given.spec
                return Input(spec, f"feed_{next(numbers)}")

            with evaluating(layer):
                feeds = map_leaves(feed, as_inputs(inputs))
                return trace(layer, bound(layer.forward, feeds, {}), layer)

        try:
            found = traced(batch_is_open=True)
        except RefluidError:  # Python code needs the batch size, so the Program keeps this one.
            found = traced(batch_is_open=False)
        return outputs, TracedLayer.of(found)

    def set_strategy(self, build_strategy: Any = None, exec_strategy: Any = None) -> None:
        """Strategies change no result, and refluid chooses its own."""

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        with torch.no_grad():
            given = [x if isinstance(x, Tensor) else Tensor(x) for x in inputs]
            return [result.numpy() for result in self._runner(given)]

    def save_inference_model(
        self,
        dirname: PathLike | None = None,
        feed: Sequence[int] | None = None,
        fetch: Sequence[int] | None = None,
        *,
        path: PathLike | None = None,
        **kwargs: Any,
    ) -> None:
        """Write Fluid's folder `dirname`, or Paddle 2's files with the prefix `path`.

        `feed` and `fetch` choose inputs and outputs by their positions. In a script for Paddle 2,
        a first argument that has no name gets both forms.
        """
        feeds, fetches = (
            list(names) if chosen is None else [names[index] for index in chosen]
            for names, chosen in ((self._feed_names, feed), (self._fetch_names, fetch))
        )
        block, executor = self._program.global_block(), Executor(CPUPlace())
        targets = [block.var(name) for name in fetches]
        prefix = dirname if path is None and current_dialect().saves_by_prefix else path
        with scope_guard(scope_of(self._tensors)):
            if dirname is not None or prefix is None:
                folder = as_path(dirname, "dirname")
                inference.save_inference_model(folder, feeds, targets, executor, self._program)
            if prefix is not None and os.path.basename(prefix):
                inputs = [block.var(name) for name in feeds]
                inference.save_prefixed_model(
                    prefix, inputs, targets, executor, program=self._program
                )
