"""Random tensors. With a seed other than 0, every run draws the same numbers, as on Fluid."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from refluid.build.parameters import state
from refluid.build.support import Sizes, layer_name, stopped
from refluid.build.tensor.creation import shape_arguments
from refluid.errors import ArgumentError
from refluid.ir import AnyOp, DTypeLike, Variable, as_dtype, emit, unique_name
from refluid.ops.tensor import random as ops

__all__ = [
    "gaussian_random",
    "gaussian_random_batch_size_like",
    "randint",
    "randn",
    "random_crop",
    "randperm",
    "sampling_id",
    "shuffle_batch",
    "uniform_random",
    "uniform_random_batch_size_like",
]


def _draw(op: AnyOp, shape: Sizes, dtype: DTypeLike, stop: bool = False, **named: Any) -> Variable:
    drawn = emit(op, dtype=as_dtype(dtype), **shape_arguments(shape), **named)
    drawn.stop_gradient = stop
    return drawn


def uniform_random(
    shape: Sizes,
    dtype: DTypeLike = "float32",
    min: float = -1.0,
    max: float = 1.0,
    seed: int = 0,
    name: str | None = None,
) -> Variable:
    """Uniform from `min` to `max`."""
    return _draw(ops.uniform_random, shape, dtype, min=min, max=max, seed=seed, name=name)


def gaussian_random(
    shape: Sizes,
    mean: float = 0.0,
    std: float = 1.0,
    seed: int = 0,
    dtype: DTypeLike = "float32",
    name: str | None = None,
) -> Variable:
    """Normal with this mean and standard deviation."""
    return _draw(ops.gaussian_random, shape, dtype, mean=mean, std=std, seed=seed, name=name)


def uniform_random_batch_size_like(
    input: Variable,
    shape: Sequence[int],
    dtype: DTypeLike = "float32",
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    min: float = -1.0,
    max: float = 1.0,
    seed: int = 0,
) -> Variable:
    """Uniform from `min` to `max`, with one size taken from `input`."""
    like: dict[str, Any] = {
        "input": input,
        "input_dim_idx": input_dim_idx,
        "output_dim_idx": output_dim_idx,
    }
    return _draw(
        ops.uniform_random_batch_size_like, shape, dtype, min=min, max=max, seed=seed, **like
    )


def gaussian_random_batch_size_like(
    input: Variable,
    shape: Sequence[int],
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    mean: float = 0.0,
    std: float = 1.0,
    seed: int = 0,
    dtype: DTypeLike = "float32",
) -> Variable:
    """Normal with this mean and standard deviation, with one size taken from `input`."""
    like: dict[str, Any] = {
        "input": input,
        "input_dim_idx": input_dim_idx,
        "output_dim_idx": output_dim_idx,
    }
    return _draw(
        ops.gaussian_random_batch_size_like, shape, dtype, mean=mean, std=std, seed=seed, **like
    )


def randn(
    shape: Sizes,
    out: Variable | None = None,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    stop_gradient: bool = True,
    name: str | None = None,
) -> Variable:
    """Standard normal; float32 by default."""
    name = layer_name("randn", name)
    return _draw(ops.gaussian_random, shape, dtype or "float32", stop_gradient, into=out, name=name)


def randint(
    low: int,
    high: int | None = None,
    shape: Sizes | None = None,
    out: Variable | None = None,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    stop_gradient: bool = False,
    seed: int = 0,
    name: str | None = None,
) -> Variable:
    """Integers from `low` up to, and without, `high`; or from 0 up to `low`."""
    low, high = (0, low) if high is None else (low, high)
    if low >= high:
        raise ArgumentError(f"randint needs `low` below `high`, but they are {low} and {high}")
    given: dict[str, Any] = {"low": low, "high": high, "seed": seed, "into": out, "name": name}
    return _draw(
        ops.randint, [1] if shape is None else shape, dtype or "int64", stop_gradient, **given
    )


def randperm(
    n: int,
    out: Variable | None = None,
    dtype: DTypeLike = "int64",
    device: str | None = None,
    stop_gradient: bool = True,
    seed: int = 0,
) -> Variable:
    """The integers from 0 to n - 1 in a random order."""
    return stopped(emit(ops.randperm, n=n, dtype=as_dtype(dtype), seed=seed, into=out))


def sampling_id(
    x: Variable, min: float = 0.0, max: float = 1.0, seed: int = 0, dtype: DTypeLike = "float32"
) -> Variable:
    """One int64 class drawn from each row of probabilities. As on Fluid, `dtype` has no effect."""
    return stopped(emit(ops.sampling_id, x, min=min, max=max, seed=seed))


def _seeded(op: AnyOp, x: Variable, seed: int | Variable | None, **named: Any) -> Variable:
    """These operators keep their seed in a variable, and move it on at every run."""
    if not isinstance(seed, Variable):
        first = np.random.randint(2**31 - 1) if seed is None else seed
        seed = state(unique_name.generate(f"{op.type}_seed"), [1], "int64", first)
    return emit(op, x, seed, into={"SeedOut": seed}, **named)


def random_crop(x: Variable, shape: Sequence[int], seed: int | Variable | None = None) -> Variable:
    """A window of this shape over the last axes, at a place of its own for each sample."""
    return _seeded(ops.random_crop, x, seed, shape=shape)


def shuffle_batch(x: Variable, seed: int | Variable | None = None) -> Variable:
    """The rows of x in a random order."""
    return _seeded(ops.shuffle_batch, x, seed)
