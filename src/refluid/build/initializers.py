"""How parameters get their first values."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from refluid.build.support import program_seed
from refluid.errors import ArgumentError, ShapeError
from refluid.ir import (
    FLOATS,
    INTEGERS,
    AnyOp,
    Block,
    BlockBuilder,
    Variable,
    VarType,
    building,
    emit,
)
from refluid.ops.tensor import creation, random


class Initializer:
    """Fills a variable, by appending to the startup program or, in imperative mode, at once."""

    def __call__(self, var: Variable, block: Block | None = None) -> None:
        as_it_is = block is None or var.has_value
        with contextlib.nullcontext() if as_it_is else building(BlockBuilder(block)):
            self.fill(var)

    def fill(self, var: Variable) -> None:
        """Emit the operators that write the variable's first value."""
        raise NotImplementedError


def _write(op: AnyOp, var: Variable, **attrs: Any) -> None:
    emit(op, shape=var.shape, dtype=var.dtype, into=var, **attrs)


def exactly(value: float, dtype: VarType) -> dict[str, Any]:
    """The attributes of a constant: files keep `value` as a float32, so it goes as text too."""
    number = np.asarray(value).item()
    if isinstance(number, str):
        number = float(number)
    whole = dtype in INTEGERS and math.isfinite(number)
    return {"value": number, "str_value": str(int(number) if whole else float(number))}


def listing_of(array: NDArray[Any], dtype: VarType) -> dict[str, Any]:
    """The attributes with which assign_value holds an array."""
    if dtype in FLOATS:
        key = "fp64" if dtype == VarType.FP64 else "fp32"
    else:
        key = dtype.label if dtype in (VarType.BOOL, VarType.INT64) else "int32"
        array = array.astype(dtype.label)
    return {f"{key}_values": array.ravel().tolist()}


def fans(var: Variable) -> tuple[int, int]:
    """How many inputs feed each output, and the reverse: for [in, out] or [out, in, *kernel]."""
    if var.ndim <= 2:
        return var.shape[0], var.shape[-1]
    field = math.prod(var.shape[2:])
    return var.shape[1] * field, var.shape[0] * field


@dataclass(eq=False)
class Constant(Initializer):
    """One value everywhere."""

    value: float = 0.0
    force_cpu: bool = False

    def fill(self, var: Variable) -> None:
        _write(creation.fill_constant, var, **exactly(self.value, var.dtype))


@dataclass(eq=False)
class Uniform(Initializer):
    """Uniform from `low` to `high`."""

    low: float = -1.0
    high: float = 1.0
    seed: int = 0
    diag_num: int = 0
    diag_step: int = 0
    diag_val: float = 1.0

    def fill(self, var: Variable) -> None:
        _write(
            random.uniform_random,
            var,
            min=self.low,
            max=self.high,
            seed=program_seed(self.seed),
            diag_num=self.diag_num,
            diag_step=self.diag_step,
            diag_val=self.diag_val,
        )


@dataclass(eq=False)
class Normal(Initializer):
    """Normal with mean `loc` and standard deviation `scale`."""

    loc: float = 0.0
    scale: float = 1.0
    seed: int = 0
    _op: ClassVar[AnyOp] = random.gaussian_random

    def fill(self, var: Variable) -> None:
        _write(self._op, var, mean=self.loc, std=self.scale, seed=program_seed(self.seed))


class TruncatedNormal(Normal):
    """Normal, but never more than twice `scale` from `loc`."""

    _op = random.truncated_gaussian_random


def filter_default(channels: int, kernel_size: Sequence[int]) -> Initializer:
    """What a convolution's filters start as: normal, with variance 2 / (channels · window size)."""
    return Normal(0.0, math.sqrt(2 / max(channels * math.prod(kernel_size), 1)))


def with_variance(variance: float, uniform: bool, seed: int) -> Initializer:
    limit = math.sqrt(3 * variance)
    return Uniform(-limit, limit, seed) if uniform else Normal(0.0, math.sqrt(variance), seed)


@dataclass(eq=False)
class Xavier(Initializer):
    """Variance 2 / (fan_in + fan_out).

    Args:
        uniform: draw uniformly, within ±√(3 · variance), not from a normal.
        fan_in, fan_out: by default they come from the parameter's shape.
        seed: if not 0, it fixes the numbers that are drawn.
    """

    uniform: bool = True
    fan_in: int | None = None
    fan_out: int | None = None
    seed: int = 0

    def fill(self, var: Variable) -> None:
        fan_in, fan_out = fans(var)
        total = (self.fan_in or fan_in) + (self.fan_out or fan_out)
        with_variance(2 / total, self.uniform, self.seed).fill(var)


@dataclass(eq=False)
class MSRA(Initializer):
    """Variance 2 / fan_in, which suits layers that are followed by a ReLU.

    Args:
        uniform: draw uniformly, within ±√(3 · variance), not from a normal.
        fan_in: by default it comes from the parameter's shape.
        seed: if not 0, it fixes the numbers that are drawn.
    """

    uniform: bool = True
    fan_in: int | None = None
    seed: int = 0

    def fill(self, var: Variable) -> None:
        with_variance(2 / (self.fan_in or fans(var)[0]), self.uniform, self.seed).fill(var)


@dataclass(eq=False)
class NumpyArrayInitializer(Initializer):
    """The values of an array."""

    value: NDArray[Any]

    def fill(self, var: Variable) -> None:
        array = np.asarray(self.value)
        # As on Fluid, the value keeps the array's shape, whatever was declared.
        values = listing_of(array, var.dtype)
        emit(creation.assign_value, shape=array.shape, dtype=var.dtype, into=var, **values)


class Bilinear(Initializer):
    """Filters with which a transposed convolution interpolates linearly."""

    def fill(self, var: Variable) -> None:
        if var.ndim != 4 or var.shape[2] != var.shape[3]:
            raise ShapeError(
                f"Bilinear needs square filters [in, out, size, size], but `{var.name}` is {var.spec}"
            )
        size = var.shape[3]
        factor = math.ceil(size / 2)
        centre = (2 * factor - 1 - factor % 2) / (2 * factor)
        taps = 1 - np.abs(np.arange(size) / factor - centre)
        NumpyArrayInitializer(np.broadcast_to(np.outer(taps, taps), var.shape)).fill(var)


# What set_global_initializer chose, for "weight" and for "bias".
GLOBAL_DEFAULTS: dict[str, Initializer | None] = {"weight": None, "bias": None}


def set_global_initializer(
    weight_init: Initializer | None, bias_init: Initializer | None = None
) -> None:
    """Initialize every later parameter so, unless its ParamAttr says otherwise. None undoes it."""
    for given in (weight_init, bias_init):
        if not isinstance(given, Initializer | None):
            raise ArgumentError(
                f"{given!r} is not an initializer",
                fix="pass an instance, such as fluid.initializer.Xavier(), or None",
            )
    GLOBAL_DEFAULTS.update(weight=weight_init, bias=bias_init)


_on_cpu: list[bool] = []


def force_init_on_cpu() -> bool:
    """Whether this is inside `init_on_cpu`."""
    return bool(_on_cpu)


@contextlib.contextmanager
def init_on_cpu() -> Iterator[None]:
    """Kept for scripts of Fluid 1.5 and 1.6. It changes no result: the Executor places values."""
    _on_cpu.append(True)
    try:
        yield
    finally:
        _on_cpu.pop()
