"""Which engine a model gets: by rule where that is certain, and else by the clock."""

import time

from refluid.errors import listing
from refluid.inference.batches import Batch, Engine
from refluid.inference.options import EXECUTOR, Options
from refluid.ir import Program
from refluid.ir.dataflow import has_effect, walk

# The Executor has compiled kernels of its own for these, which win on some sizes and processors.
_CONTESTED = frozenset(
    {
        "conv2d",
        "crf_decoding",
        "fused_dot_attention",
        "fused_window_lookup",
        "fusion_gru",
        "fusion_lstm",
        "fusion_seqconv_eltadd_relu",
        "gru",
        "lstm",
        "lstmp",
        "sequence_conv",
    }
)
TRIAL_CALL = 2  # A script that predicts once never pays for the trial.
MARGIN = 0.9  # Of ONNX Runtime's time, which the Executor must beat.
_SECONDS, _LEAST_RUNS = 0.05, 3


def why_executor(program: Program, options: Options) -> str | None:
    """Why ONNX Runtime is out of the question, if it is."""
    if options.engine == EXECUTOR:
        return "it was asked for"
    if options.place.is_gpu_place():
        return "the model runs on a GPU"
    if options.profile:
        return "the profiler times the Executor's operators"
    if lasting := sorted({op.type for op in program.global_block().ops if has_effect(op)}):
        return f"the effects of {listing(lasting)} last beyond a run"
    return None


def is_contested(program: Program) -> bool:
    return any(op.type in _CONTESTED for op in walk(program.global_block().ops))


def best_time(engine: Engine, batch: Batch) -> float:
    """Seconds for the fastest of several runs."""
    times: list[float] = []
    while len(times) < _LEAST_RUNS or sum(times) < _SECONDS:
        start = time.perf_counter()
        engine(batch)
        times.append(time.perf_counter() - start)
    return min(times)
