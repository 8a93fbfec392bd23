"""Reductions: over a tensor's axes, and over a list of tensors."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from refluid.ir import FLOATS, Spec
from refluid.ops.define import operator
from refluid.ops.math.elementwise import broadcast_shape
from refluid.ops.shapes import scalar


@operator(dtypes=FLOATS, shape_rule=scalar, lod=None)
def mean(x: Tensor) -> Tensor:
    return x.mean().reshape(1)


@operator()
def sum(x: Sequence[Tensor]) -> Tensor:
    return functools.reduce(torch.add, x)


@sum.shape_rule
def _sum_shape(x: Sequence[Spec]) -> Spec:
    return functools.reduce(broadcast_shape, x)
