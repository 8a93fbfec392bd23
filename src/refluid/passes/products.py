"""Fusing matrix products with their biases and their activations."""

from refluid.ir import OPERATORS, Operator, Variable, emit
from refluid.ops.fused.linear import IN_PLACE_ACTIVATIONS, fc
from refluid.ops.math.elementwise import elementwise_add
from refluid.ops.math.products import matmul, matmul_v2, mul
from refluid.passes.patterns import Attr, Either, Maybe, Op, Param, Var, rewrite

_X, _W = Var("x"), Param("w", rank=2)
_PRODUCT = Either(Op(mul, _X, _W, x_num_col_dims=Attr("split")), Op([matmul, matmul_v2], _X, _W))


@rewrite("fc_fuse_pass", Op(elementwise_add, _PRODUCT, Param("bias", rank=1), axis=Attr("axis")))
def fuse_bias(
    x: Variable, w: Variable, bias: Variable, axis: int, split: int | None = None
) -> Variable | None:
    """A matrix product plus one bias for each column is an `fc`."""
    split = x.ndim - 1 if split is None else split
    if split < 1 or axis not in (split, -1) or bias.shape != w.shape[1:]:
        return None
    return emit(fc, x, w, bias, in_num_col_dims=split)


_FC = Op(fc, _X, Var("w"), Maybe("bias"), in_num_col_dims=Attr("split"))


@rewrite(
    "fc_fuse_pass", Op([OPERATORS[name] for name in IN_PLACE_ACTIVATIONS], _FC, bind="activation")
)
def fuse_activation(
    x: Variable, w: Variable, bias: Variable | None, split: int, activation: Operator
) -> Variable:
    return emit(fc, x, w, bias, in_num_col_dims=split, activation_type=activation.type)


RULES = [fuse_bias, fuse_activation]
