"""Random tensors."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from refluid.ir import VarType
from refluid.ops.context import Run
from refluid.ops.define import operator
from refluid.ops.support import generator, integers, torch_dtype
from refluid.ops.tensor.creation import created, listed


@operator(shape_rule=created, lod=None, random=True)
def uniform_random(
    shape_tensor: Tensor | None = None,
    shape_tensor_list: Sequence[Tensor] = (),
    *,
    shape: Sequence[int] = (),
    min: float = -1.0,
    max: float = 1.0,
    seed: int = 0,
    diag_num: int = 0,
    diag_step: int = 0,
    diag_val: float = 1.0,
    dtype: int = VarType.FP32,
    run: Run,
) -> Tensor:
    sizes = integers(shape, shape_tensor, shape_tensor_list)
    values = torch.empty(sizes, dtype=torch_dtype(dtype), device=run.device)
    values.uniform_(min, max, generator=generator(seed, run.device))
    values.view(-1)[: diag_num * (diag_step + 1) : diag_step + 1] = diag_val
    return values


@operator(shape_rule=created, lod=None, random=True)
def gaussian_random(
    shape_tensor: Tensor | None = None,
    shape_tensor_list: Sequence[Tensor] = (),
    *,
    shape: Sequence[int] = (),
    mean: float = 0.0,
    std: float = 1.0,
    seed: int = 0,
    dtype: int = VarType.FP32,
    run: Run,
) -> Tensor:
    sizes = integers(shape, shape_tensor, shape_tensor_list)
    values = torch.empty(sizes, dtype=torch_dtype(dtype), device=run.device)
    return values.normal_(mean, std, generator=generator(seed, run.device))


@operator(shape_rule=listed, random=True)
def truncated_gaussian_random(
    *,
    shape: Sequence[int],
    mean: float = 0.0,
    std: float = 1.0,
    seed: int = 0,
    dtype: int = VarType.FP32,
    run: Run,
) -> Tensor:
    """Normal, but never more than two deviations from the mean."""
    reach = math.erf(math.sqrt(2))
    values = torch.empty(list(shape), device=run.device)
    values.uniform_(-reach, reach, generator=generator(seed, run.device))
    return values.erfinv_().mul_(std * math.sqrt(2)).add_(mean).to(torch_dtype(dtype))
