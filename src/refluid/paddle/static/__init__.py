"""`paddle.static`: Fluid, under its names of Paddle 2."""

from pathlib import Path
from typing import Any

from refluid.formats.graph import parse_program
from refluid.formats.saving import save_files
from refluid.io.models import read_bytes
from refluid.io.state import as_path
from refluid.io.variables import load_persistables
from refluid.ir import Program
from refluid.paddle._lazy import on_demand

__getattr__ = on_demand(
    __name__,
    {
        "refluid.io.inference": "normalize_program serialize_persistables "
        "load_inference_model=load_prefixed_model save_inference_model=save_prefixed_model "
        "serialize_program=serialize_inference_program",
        "refluid.ir.input_spec": "InputSpec",
        "refluid.paddle.fluid": "BuildStrategy CompiledProgram ExecutionStrategy Executor "
        "ParallelExecutor Program Scope Variable WeightNormParamAttr cpu_places cuda_places data "
        "default_main_program default_startup_program device_guard global_scope gradients load "
        "load_program_state name_scope program_guard save scope_guard set_program_state",
        "refluid.paddle.fluid.backward": "append_backward",
        "refluid.paddle.fluid.io": "load_vars save_vars",
        "refluid.paddle.fluid.layers": "Print accuracy auc create_global_var create_parameter "
        "exponential_decay py_func",
        "refluid.paddle.fluid.optimizer": "ExponentialMovingAverage",
    },
)


def deserialize_program(data: bytes) -> Program:
    """The Program that `serialize_program` made these bytes of."""
    return parse_program(data)


def deserialize_persistables(program: Program, data: bytes, executor: Any) -> None:
    """Put what `serialize_persistables` gave into the global scope."""
    load_persistables(executor, None, program, data)


def save_to_file(path: str | Path, content: bytes) -> None:
    target = as_path(path, "path")
    save_files(target.parent, {target.name: content})


def load_from_file(path: str | Path) -> bytes:
    return read_bytes(as_path(path, "path"))
