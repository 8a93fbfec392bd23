"""Functions of one tensor, element by element."""

from collections.abc import Callable

import torch
from torch import Tensor

from refluid.ir import FLOATS, NUMBERS, AnyOp, VarType
from refluid.ops.define import operator
from refluid.ops.shapes import same


def _unary(
    name: str, function: Callable[[Tensor], Tensor], dtypes: frozenset[VarType] = FLOATS
) -> AnyOp:
    @operator(name, dtypes=dtypes, shape_rule=same)
    def kernel(x: Tensor) -> Tensor:
        return function(x)

    return kernel


abs = _unary("abs", torch.abs, NUMBERS)
exp = _unary("exp", torch.exp)
log = _unary("log", torch.log)
relu = _unary("relu", torch.relu)
sigmoid = _unary("sigmoid", torch.sigmoid)
sign = _unary("sign", torch.sign, NUMBERS)
sqrt = _unary("sqrt", torch.sqrt)
square = _unary("square", torch.square, NUMBERS)
tanh = _unary("tanh", torch.tanh)


@operator(dtypes=FLOATS, shape_rule=same, inert="data_format")
def softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return x.softmax(axis)


@operator(shape_rule=same)
def scale(
    x: Tensor,
    scale_tensor: Tensor | None = None,
    *,
    scale: float = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
) -> Tensor:
    factor = scale if scale_tensor is None else scale_tensor.detach().to(x.dtype)
    if not x.is_floating_point():  # Fluid casts both numbers to the tensor's type first.
        factor, bias = factor if isinstance(factor, Tensor) else int(factor), int(bias)
    if not bias:
        return x * factor
    return x * factor + bias if bias_after_scale else (x + bias) * factor
