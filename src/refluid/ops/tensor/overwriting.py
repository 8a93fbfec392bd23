"""What Paddle 2 saves for methods that overwrite a tensor: `fill_`, `fill_diagonal_`, `x[mask] = v`."""

from collections.abc import Sequence

import torch
from torch import Tensor

from refluid.ops.define import operator
from refluid.ops.shapes import same


@operator(shape_rule=same)
def fill_any(
    x: Tensor, *, value: float = 0.0, value_float: float = 0.0, value_int: int = 0
) -> Tensor:
    """Up to Paddle 2.3 the value is kept twice, as a float and as an integer."""
    return torch.full_like(x, value or (value_float if x.is_floating_point() else value_int))


@operator(shape_rule=same)
def fill_diagonal(x: Tensor, *, value: float = 0.0, offset: int = 0, wrap: bool = False) -> Tensor:
    """With `wrap`, the diagonal of a tall matrix starts again after skipping a row."""
    first, *middle, last = torch.meshgrid(
        [torch.arange(size, device=x.device) for size in x.shape], indexing="ij"
    )
    first = first % (x.shape[-1] + 1) if wrap else first
    chosen = (first + offset == last) & (first < x.shape[-1])
    for index in middle:
        chosen = chosen & (index == first)
    return x.masked_fill(chosen, value)


@operator(outputs="out", slots={name: name for name in ("x", "indices", "value")}, shape_rule=same)
def index_put(
    x: Tensor, indices: Sequence[Tensor], value: Tensor, *, accumulate: bool = False
) -> Tensor:
    return x.index_put(tuple(indices), value.to(x.dtype), accumulate)
