"""The two engines. Each is a function from a batch of inputs to a batch of results."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from refluid.export import lod_name
from refluid.export.program import ONE_SEQUENCE
from refluid.inference.batches import Batch, as_batch, as_lod_tensor
from refluid.ir import Program, Spec
from refluid.runtime import Request, run_program
from refluid.values import Place, Scope

_FATAL_ONLY = 4


class Declined(Exception):
    """An engine might answer this batch otherwise than the program as it was written."""


class ExecutorEngine:
    def __init__(
        self,
        program: Program,
        feeds: Sequence[str],
        fetches: Sequence[str],
        scope: Scope,
        place: Place,
        ranks: Mapping[str, int] | None = None,
    ) -> None:
        """`ranks` are those of the feeds, where passes have relied on them."""
        self.program, self.feeds, self.fetches = program, feeds, list(fetches)
        self.scope, self.place, self.ranks = scope, place, ranks or {}

    def __call__(self, batch: Batch) -> Batch:
        for name, rank in self.ranks.items():
            if batch[name].ndim != rank:
                raise Declined
        feed = {name: as_lod_tensor(batch, name) for name in self.feeds if name in batch}
        request = Request(feed, self.fetches, self.scope, self.place, return_numpy=False)
        return as_batch(zip(self.fetches, run_program(self.program, request), strict=True))


def gist(error: Exception) -> str:
    """ONNX Runtime's reason, without its codes and its C++ places."""
    text = str(error).partition("\n")[0].rpartition("Status Message: ")[2]
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", text)
    return re.sub(r"\S*\.(cc|h):\d+ .*\) ", "", text)[:200]


def session_options(threads: int | None) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or torch.get_num_threads()
    options.log_severity_level = _FATAL_ONLY  # A failure is explained in refluid's own words.
    options.enable_mem_pattern = False  # It keeps a plan for each input shape that it has seen.
    # Threads that spin on after a call take the cores from NumPy's and PyTorch's. This is long
    # enough to bridge the gap between two operators, or between two calls in a loop.
    options.add_session_config_entry("session.intra_op.spin_duration_us", "150")
    options.add_session_config_entry("session.dynamic_block_base", "4")  # Evens out the threads.
    return options


class OnnxEngine:
    def __init__(self, session: Any, specs: Mapping[str, Spec]) -> None:
        """`specs` says what the graph was lowered for."""
        self.session, self.specs = session, specs
        # The session's own `run` checks again, in Python, what its core checks.
        self.run = getattr(session, "_sess", session).run
        self.inputs = [given.name for given in session.get_inputs()]
        self.outputs = [given.name for given in session.get_outputs()]
        self.sequences = [
            (
                name,
                [lod_name(name, k) for k in range(spec.lod_level)],
                lod_name(name, spec.lod_level),
            )
            for name, spec in specs.items()
            if spec.lod_level
        ]
        self.single = {name for name, spec in specs.items() if spec == ONE_SEQUENCE}
        self.unread = {key for _, levels, _ in self.sequences for key in levels} - set(self.inputs)

    def __call__(self, batch: Batch) -> Batch:
        for name, levels, too_deep in self.sequences:
            count = len(batch[name])
            if too_deep in batch or not count:
                raise Declined
            for key in levels[::-1]:  # The graph trusts its offsets.
                offsets = batch[key].tolist()
                if offsets[0] or offsets[-1] != count or offsets != sorted(offsets):
                    raise Declined
                count = len(offsets) - 1
                if count != 1 and key in self.single:
                    raise Declined
        if self.unread:
            batch = {name: array for name, array in batch.items() if name not in self.unread}
        return dict(zip(self.outputs, self.run(self.outputs, batch, None)))  # noqa: B905  It costs time.
