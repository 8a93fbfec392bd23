"""Fusing matrix products with their biases, their activations, and each other."""

import math
from typing import Any

from refluid.ir import OPERATORS, Operator, Variable, emit
from refluid.ops.fused.linear import IN_PLACE_ACTIVATIONS, fc, fused_fc_stack
from refluid.ops.math.elementwise import elementwise_add
from refluid.ops.math.products import matmul, matmul_v2, mul
from refluid.passes.patterns import Attr, Either, Maybe, Op, Param, Var, Vars, rewrite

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


_CACHED_WEIGHT = 1 << 18  # Each thread reads the whole of a stacked layer's weight.
_MOST_LAYERS = 8  # A stack is rewritten for each layer that joins it.
_OWN = _W, Param("bias", rank=1)
_BEFORE = Either(
    Op(fused_fc_stack, _X, Vars("weights"), Vars("biases"), activations=Attr("activations")),
    Op(fc, _X, Param("w0", rank=2), Param("bias0", rank=1), activation_type=Attr("activation0")),
)


@rewrite("fc_stack_fuse_pass", Op(fc, _BEFORE, *_OWN, activation_type=Attr("activation")))
def stack_layers(
    x: Variable, w: Variable, bias: Variable, activation: str, **before: Any
) -> Variable | None:
    """In small layers the calls cost as much as the arithmetic."""
    weights = [*(before.get("weights") or [before["w0"]]), w]
    biases = [*(before.get("biases") or [before["bias0"]]), bias]
    activations = [*(before.get("activations") or [before["activation0"]]), activation]
    if len(weights) > _MOST_LAYERS or any(
        math.prod(weight.shape) > _CACHED_WEIGHT for weight in weights
    ):
        return None
    return emit(fused_fc_stack, x, weights, biases, activations=activations)


RULES = [fuse_bias, fuse_activation]
