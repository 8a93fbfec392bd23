"""`paddle.static`: Fluid, under its names of Paddle 2."""

from pathlib import Path
from typing import Any

from refluid.api.fluid import (
    BuildStrategy,
    CompiledProgram,
    ExecutionStrategy,
    Executor,
    ParallelExecutor,
    Program,
    Scope,
    Variable,
    WeightNormParamAttr,
    cpu_places,
    cuda_places,
    data,
    default_main_program,
    default_startup_program,
    device_guard,
    global_scope,
    gradients,
    load,
    load_program_state,
    name_scope,
    program_guard,
    save,
    scope_guard,
    set_program_state,
)
from refluid.api.fluid.backward import append_backward
from refluid.api.fluid.io import load_vars, save_vars
from refluid.api.fluid.layers import (
    Print,
    accuracy,
    auc,
    create_global_var,
    create_parameter,
    exponential_decay,
    py_func,
)
from refluid.api.fluid.optimizer import ExponentialMovingAverage
from refluid.api.v2.static import nn
from refluid.formats.graph import parse_program
from refluid.formats.saving import save_files
from refluid.io.inference import load_prefixed_model as load_inference_model
from refluid.io.inference import (
    normalize_program,
    serialize_persistables,
)
from refluid.io.inference import save_prefixed_model as save_inference_model
from refluid.io.inference import serialize_inference_program as serialize_program
from refluid.io.models import read_bytes
from refluid.io.state import as_path
from refluid.io.variables import load_persistables
from refluid.ir.input_spec import InputSpec

__all__ = [
    "BuildStrategy",
    "CompiledProgram",
    "ExecutionStrategy",
    "Executor",
    "ExponentialMovingAverage",
    "InputSpec",
    "ParallelExecutor",
    "Print",
    "Program",
    "Scope",
    "Variable",
    "WeightNormParamAttr",
    "accuracy",
    "append_backward",
    "auc",
    "cpu_places",
    "create_global_var",
    "create_parameter",
    "cuda_places",
    "data",
    "default_main_program",
    "default_startup_program",
    "deserialize_persistables",
    "deserialize_program",
    "device_guard",
    "exponential_decay",
    "global_scope",
    "gradients",
    "load",
    "load_from_file",
    "load_inference_model",
    "load_program_state",
    "load_vars",
    "name_scope",
    "nn",
    "normalize_program",
    "program_guard",
    "py_func",
    "save",
    "save_inference_model",
    "save_to_file",
    "save_vars",
    "scope_guard",
    "serialize_persistables",
    "serialize_program",
    "set_program_state",
]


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
