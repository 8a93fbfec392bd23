"""How parameters get their first values."""

import contextlib
import math
from dataclasses import dataclass

from refluid.ir import Block, BlockBuilder, Variable, building, emit
from refluid.layers.support import program_seed
from refluid.ops.tensor import creation, random


class Initializer:
    """Fills a variable, by appending to the startup program or, in imperative mode, at once."""

    def __call__(self, var: Variable, block: Block | None = None) -> None:
        with contextlib.nullcontext() if block is None else building(BlockBuilder(block)):
            self.fill(var)

    def fill(self, var: Variable) -> None:
        raise NotImplementedError


def fans(var: Variable) -> tuple[int, int]:
    """How many inputs feed each output, and the reverse: for [in, out] or [out, in, *kernel]."""
    if var.ndim <= 2:
        return var.shape[0], var.shape[-1]
    field = math.prod(var.shape[2:])
    return var.shape[1] * field, var.shape[0] * field


@dataclass
class Constant(Initializer):
    """One value everywhere."""

    value: float = 0.0
    force_cpu: bool = False

    def fill(self, var: Variable) -> None:
        emit(creation.fill_constant, shape=var.shape, dtype=var.dtype, value=self.value, into=var)


@dataclass
class Uniform(Initializer):
    """Uniform from `low` to `high`."""

    low: float = -1.0
    high: float = 1.0
    seed: int = 0
    diag_num: int = 0
    diag_step: int = 0
    diag_val: float = 1.0

    def fill(self, var: Variable) -> None:
        diagonal = {
            "diag_num": self.diag_num,
            "diag_step": self.diag_step,
            "diag_val": self.diag_val,
        }
        limits = {"min": self.low, "max": self.high, "seed": program_seed(self.seed)}
        emit(
            random.uniform_random,
            shape=var.shape,
            dtype=var.dtype,
            name=None,
            into=var,
            **limits | diagonal,
        )


@dataclass
class Normal(Initializer):
    """Normal with mean `loc` and standard deviation `scale`."""

    loc: float = 0.0
    scale: float = 1.0
    seed: int = 0

    def fill(self, var: Variable) -> None:
        moments = {"mean": self.loc, "std": self.scale, "seed": program_seed(self.seed)}
        emit(
            random.gaussian_random, shape=var.shape, dtype=var.dtype, name=None, into=var, **moments
        )


def with_variance(variance: float, uniform: bool, seed: int) -> Initializer:
    limit = math.sqrt(3 * variance)
    return Uniform(-limit, limit, seed) if uniform else Normal(0.0, math.sqrt(variance), seed)


@dataclass
class Xavier(Initializer):
    """Variance 2 / (fan_in + fan_out)."""

    uniform: bool = True
    fan_in: int | None = None
    fan_out: int | None = None
    seed: int = 0

    def fill(self, var: Variable) -> None:
        fan_in, fan_out = fans(var)
        total = (self.fan_in or fan_in) + (self.fan_out or fan_out)
        with_variance(2 / total, self.uniform, self.seed).fill(var)
