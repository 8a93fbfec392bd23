"""Random tensors, as generators draw at inference. The distributions are Fluid's, the numbers not."""

from collections.abc import Sequence

import numpy as np

from refluid.export.graph import Count, Sym, op
from refluid.export.support import decline, full, integers, numpy_type
from refluid.export.table import lowers


def _drawn(kind: str, sizes: Sequence[Count], dtype: int, seed: int, **attrs: float) -> Sym:
    if seed:
        decline("with a seed: ONNX would not draw the same numbers in every run")
    drawn: Sym = getattr(op, kind)(full(sizes, 0, np.float32), **attrs)
    return drawn.to(numpy_type(dtype))


def _sizes(x: Sym, shape: Sequence[Count], source: int, target: int) -> list[Count]:
    return [x.size(source) if at == target else size for at, size in enumerate(shape)]


@lowers()
def uniform_random(
    whole: Sym | None,
    parts: list[Sym],
    *,
    shape: list[int],
    min: float,
    max: float,
    dtype: int,
    seed: int,
) -> Sym:
    return _drawn(
        "RandomUniformLike", integers(shape, whole, parts), dtype, seed, low=min, high=max
    )


@lowers()
def gaussian_random(
    whole: Sym | None,
    parts: list[Sym],
    *,
    shape: list[int],
    mean: float,
    std: float,
    dtype: int,
    seed: int,
) -> Sym:
    return _drawn(
        "RandomNormalLike", integers(shape, whole, parts), dtype, seed, mean=mean, scale=std
    )


@lowers()
def uniform_random_batch_size_like(
    x: Sym,
    *,
    shape: list[int],
    input_dim_idx: int,
    output_dim_idx: int,
    min: float,
    max: float,
    dtype: int,
    seed: int,
) -> Sym:
    sizes = _sizes(x, shape, input_dim_idx, output_dim_idx)
    return _drawn("RandomUniformLike", sizes, dtype, seed, low=min, high=max)


@lowers()
def gaussian_random_batch_size_like(
    x: Sym,
    *,
    shape: list[int],
    input_dim_idx: int,
    output_dim_idx: int,
    mean: float,
    std: float,
    dtype: int,
    seed: int,
) -> Sym:
    sizes = _sizes(x, shape, input_dim_idx, output_dim_idx)
    return _drawn("RandomNormalLike", sizes, dtype, seed, mean=mean, scale=std)
