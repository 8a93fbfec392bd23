"""`paddle.nn.initializer`: Fluid's initializers under Paddle 2's names and arguments."""

import math
from typing import Any

import numpy as np

from refluid.api.v2.nn.functional.support import chosen
from refluid.build import initializers as fluid
from refluid.build.initializers import Bilinear, Constant, Initializer, set_global_initializer
from refluid.build.support import program_seed
from refluid.build.tensor import assign, gaussian_random, reshape, transpose
from refluid.errors import ArgumentError, ShapeError
from refluid.ir import Variable, emit, emit_all
from refluid.ops.math import activation, elementwise, linalg
from refluid.ops.tensor.patterns import diag_v2

__all__ = [
    "Assign",
    "Bilinear",
    "Constant",
    "Dirac",
    "Initializer",
    "KaimingNormal",
    "KaimingUniform",
    "Normal",
    "Orthogonal",
    "TruncatedNormal",
    "Uniform",
    "XavierNormal",
    "XavierUniform",
    "calculate_gain",
    "set_global_initializer",
]

_UNIT_GAIN = (
    "sigmoid linear conv1d conv2d conv3d conv1d_transpose conv2d_transpose conv3d_transpose"
)
_GAINS = dict.fromkeys(_UNIT_GAIN.split(), 1.0) | {"tanh": 5 / 3, "relu": 2**0.5, "selu": 0.75}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on the weights' deviation that makes up for an activation. `param` is a slope."""
    gains = _GAINS | {"leaky_relu": math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))}
    return gains[chosen(nonlinearity, gains, "nonlinearity")]


class Assign(fluid.NumpyArrayInitializer):
    """The values of an array, a list or a tensor."""

    def __init__(self, value: Any, name: str | None = None) -> None:
        super().__init__(np.array(value))


class Normal(fluid.Normal):
    """Normal, with this mean and standard deviation."""

    def __init__(self, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> None:
        super().__init__(mean, std)


class TruncatedNormal(Normal, fluid.TruncatedNormal):
    """Normal, but never more than twice `std` from `mean`."""


class Uniform(fluid.Uniform):
    """Uniform from `low` to `high`."""

    def __init__(self, low: float = -1.0, high: float = 1.0, name: str | None = None) -> None:
        if low > high:
            raise ArgumentError(f"Uniform's `low` is {low}, which is above its `high` of {high}")
        super().__init__(low, high)


class XavierNormal(fluid.Xavier):
    """Variance 2 / (fan_in + fan_out)."""

    def __init__(
        self, fan_in: int | None = None, fan_out: int | None = None, name: str | None = None
    ) -> None:
        super().__init__(isinstance(self, XavierUniform), fan_in, fan_out)


class XavierUniform(XavierNormal):
    """Uniform within ±√(6 / (fan_in + fan_out)). By default the fans come from the shape."""


class KaimingNormal(fluid.MSRA):
    """Variance gain² / fan_in."""

    def __init__(
        self, fan_in: int | None = None, negative_slope: float = 0.0, nonlinearity: str = "relu"
    ) -> None:
        super().__init__(isinstance(self, KaimingUniform), fan_in)
        self.gain = calculate_gain(nonlinearity, negative_slope)

    def fill(self, var: Variable) -> None:
        variance = self.gain**2 / (self.fan_in or fluid.fans(var)[0])
        fluid.with_variance(variance, self.uniform, self.seed).fill(var)


class KaimingUniform(KaimingNormal):
    """Uniform within ±gain · √(3 / fan_in), where `nonlinearity` decides the gain."""


def _require_rank(var: Variable, least: int, kind: str) -> None:
    if var.ndim < least:
        raise ShapeError(f"{kind} needs {least} or more dimensions, but `{var.name}` is {var.spec}")


class Orthogonal(Initializer):
    """Orthonormal rows, or columns if those are fewer, times `gain`. Later axes count as one."""

    def __init__(self, gain: float = 1.0, name: str | None = None) -> None:
        self.gain = gain

    def fill(self, var: Variable) -> None:
        _require_rank(var, 2, "Orthogonal")
        rows, columns = var.shape[0], math.prod(var.shape[1:])
        tall = [max(rows, columns), min(rows, columns)]
        q, r = emit_all(linalg.qr, gaussian_random(tall, seed=program_seed(), dtype=var.dtype))
        # Without these signs the draw would not be uniform.
        q = emit(elementwise.elementwise_mul, q, emit(activation.sign, emit(diag_v2, r)))
        q = emit(activation.scale, transpose(q, [1, 0]) if rows < columns else q, scale=self.gain)
        assign(reshape(q, var.shape), var)


class Dirac(Initializer):
    """Filters with which a convolution passes its channels through, in each of `groups`."""

    def __init__(self, groups: int = 1, name: str | None = None) -> None:
        self.groups = groups

    def fill(self, var: Variable) -> None:
        _require_rank(var, 3, "Dirac")
        filters, channels, *sides = var.shape
        if filters % self.groups:
            raise ShapeError(f"Dirac cannot split {filters} filters into {self.groups} groups")
        values = np.zeros(var.shape)
        identity = np.tile(np.eye(filters // self.groups, channels), (self.groups, 1))
        centres: Any = (..., *(side // 2 for side in sides))
        values[centres] = identity
        fluid.NumpyArrayInitializer(values).fill(var)
