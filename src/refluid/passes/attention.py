"""Fusing attention."""

from refluid.ir import Operator, Variable, emit, emit_all
from refluid.ops.fused.attention import fused_dot_attention
from refluid.ops.fused.linear import fc
from refluid.ops.math.activation import scale, softmax
from refluid.ops.math.elementwise import elementwise_add
from refluid.ops.math.products import matmul, matmul_v2
from refluid.ops.nn.dropout import dropout
from refluid.ops.tensor.join import concat, split
from refluid.ops.tensor.reshape import reshape2, transpose2
from refluid.passes.matcher import attributes_of
from refluid.passes.patterns import Attr, Either, Maybe, Op, Param, Pattern, Var, rewrite


def _scaled(pattern: Pattern, name: str) -> list[Pattern]:
    """The pattern with a constant factor, and without."""
    choices = pattern.choices if isinstance(pattern, Either) else [pattern]
    return [Op(scale, pattern, scale=Attr(name), bias_after_scale=Attr(f"{name}_order")), *choices]


_Q, _K = Either(*_scaled(Var("q"), "before")), Var("k")
_PRODUCT = Either(
    Op(matmul, _Q, _K, transpose_Y=True, alpha=Attr("alpha")), Op(matmul_v2, _Q, _K, trans_y=True)
)
_SCORES = Either(*_scaled(_PRODUCT, "after"))
_WEIGHTS = Op(
    softmax, Either(Op(elementwise_add, _SCORES, Var("bias")), _SCORES), axis=Attr("axis")
)
_KEPT = Either(Op(dropout, _WEIGHTS, bind="dropping"), _WEIGHTS)


@rewrite("multihead_matmul_fuse_pass", Op([matmul, matmul_v2], _KEPT, Var("v")))
def fuse_attention(
    q: Variable,
    k: Variable,
    v: Variable,
    axis: int,
    bias: Variable | None = None,
    dropping: Operator | None = None,
    before: float = 1.0,
    alpha: float = 1.0,
    after: float = 1.0,
    **_orders: bool,
) -> Variable | None:
    """softmax(q @ k.T * scale + bias) @ v, where the three have one batch shape that the bias fits in."""
    if not 3 <= q.ndim == k.ndim == v.ndim or axis not in (-1, q.ndim - 1):
        return None
    scores = (*q.shape[:-1], k.shape[-2])
    sizes = zip(reversed(() if bias is None else bias.shape), reversed(scores), strict=False)
    # Declared sizes only say what is worth fusing. The kernel broadcasts whatever comes.
    if (bias is not None and not 2 <= bias.ndim <= q.ndim) or any(
        room == 1 != size for size, room in sizes
    ):
        return None
    chance, seed, kept = 0.0, 0, 1.0
    if dropping is not None:
        given = attributes_of(dropping)
        if given["dropout_prob"] == 1:
            return None
        chance = 0.0 if given["is_test"] else given["dropout_prob"]
        seed = (given["seed"] or 1) if chance and given["fix_seed"] else 0
        kept -= given["dropout_prob"] * (given["dropout_implementation"] == "downgrade_in_infer")
    mixed = emit(
        fused_dot_attention,
        q,
        k,
        v,
        bias,
        scale=before * alpha * after,
        dropout_prob=chance,
        seed=seed,
    )
    return mixed if kept == 1 else emit(scale, mixed, scale=kept)


def _heads(role: str) -> Op:
    projected = Op(
        fc, Var("x", rank=3), Param(f"w_{role}"), Param(f"b_{role}", rank=1), in_num_col_dims=2
    )
    return Op(transpose2, Op(reshape2, projected, shape=Attr("shape")), axis=[0, 2, 1, 3])


@rewrite(
    "qkv_fuse_pass", Op(fused_dot_attention, *map(_heads, "qkv"), Maybe("bias"), bind="attention")
)
def fuse_projections(
    x: Variable,
    shape: list[int],
    bias: Variable | None,
    attention: Operator,
    **parameters: Variable,
) -> Variable | None:
    """In self-attention, q, k and v are one product."""
    weights, biases = ([parameters[f"{kind}_{role}"] for role in "qkv"] for kind in "wb")
    if len({w.shape for w in weights}) > 1 or {b.shape for b in biases} != {weights[0].shape[1:]}:
        return None
    joined = emit(fc, x, emit(concat, weights, axis=1), emit(concat, biases), in_num_col_dims=2)
    q, k, v = (
        emit(transpose2, emit(reshape2, part, shape=shape), axis=[0, 2, 1, 3])
        for part in emit_all(split, joined, num=3, axis=2)
    )
    return emit(fused_dot_attention, q, k, v, bias, **attributes_of(attention))


RULES = [fuse_attention, fuse_projections]
