"""Paddle's fusions for text: products into recurrences, and what follows a lookup or a window."""

from typing import Any

import torch.nn.functional as F

from refluid.ir import AnyOp, Operator, Variable, emit
from refluid.ir.dataflow import reads
from refluid.ops.fused.embeddings import fused_embedding_eltwise_layernorm
from refluid.ops.fused.linear import fc
from refluid.ops.fused.sequences import fusion_gru, fusion_lstm, fusion_seqconv_eltadd_relu
from refluid.ops.math.activation import relu
from refluid.ops.math.elementwise import elementwise_add
from refluid.ops.math.products import mul
from refluid.ops.math.reduce import sum as add_all
from refluid.ops.nn.embedding import lookup_table
from refluid.ops.nn.normalization import layer_norm
from refluid.ops.recurrent.gru import gru
from refluid.ops.recurrent.lstm import lstm
from refluid.ops.sequence.windows import sequence_conv
from refluid.passes.inference.frozen import FrozenGraph
from refluid.passes.inference.tables import looked_up
from refluid.passes.matcher import attributes_of
from refluid.passes.patterns import Attr, Maybe, Op, Param, Rewrite, Var, rewrite


def _into_recurrence(
    graph: FrozenGraph,
    cell: Operator,
    bias: Variable | None,
    input_bias: Variable | None = None,
    **inputs: Any,
) -> Variable | None:
    """The product's bias joins that of the gates, after which an LSTM's has its peepholes."""
    if input_bias is not None:
        own, extra = graph.value(bias), graph.value(input_bias)
        if extra is None or (bias is not None and own is None):
            return None
        extra = extra.reshape(1, -1)
        if extra.shape[1] != inputs["weight_x"].shape[1]:
            return None
        if own is not None:
            extra = own.reshape(1, -1) + F.pad(extra, (0, own.numel() - extra.numel()))
        bias = graph.constant(extra)
    if cell.type == gru.type:
        return emit(fusion_gru, bias=bias, **inputs, **attributes_of(cell))
    same = {"Cell": graph.block.resolve(cell.outputs["Cell"][0])}
    return emit(fusion_lstm, bias=bias, into=same, **inputs, **attributes_of(cell))


def _recurrence_rule(product: Op, cell: AnyOp) -> Rewrite:
    states = [Maybe("h0"), Maybe("c0")] if cell is lstm else [Maybe("h0")]
    pattern = Op(cell, product, Var("weight_h"), Maybe("bias"), *states, bind="cell")
    return Rewrite(f"{min(product.types)}_{cell.type}_fuse_pass", pattern, _into_recurrence)


_X, _W = Var("x", rank=2), Var("weight_x", rank=2)
RECURRENT_RULES = [
    _recurrence_rule(product, cell)
    for cell in (lstm, gru)
    for product in (Op(fc, _X, _W, Maybe("input_bias")), Op(mul, _X, _W))
]

_WINDOWS = Op(
    sequence_conv, _X, Param("w"), contextLength=Attr("length"), contextStart=Attr("start")
)


@rewrite(
    "seqconv_eltadd_relu_fuse_pass",
    Op(relu, Op(elementwise_add, _WINDOWS, Param("bias", rank=1), axis=Attr("axis"))),
)
def fuse_sequence_convolution(
    x: Variable, w: Variable, bias: Variable, length: int, start: int, axis: int
) -> Variable | None:
    if axis not in (1, -1) or bias.shape != w.shape[1:]:
        return None
    return emit(fusion_seqconv_eltadd_relu, x, w, bias, contextLength=length, contextStart=start)


def _summands(graph: FrozenGraph, x: Variable) -> list[Variable]:
    found, pending = [], [x]
    while pending:
        part = pending.pop()
        op = graph.maker(part, elementwise_add.type, add_all.type)
        if (
            op is not None
            and graph.is_private(part.name)
            and len(reads(op)) == len(op.input_arg_names)
        ):
            pending += reversed(graph.operands(op, "X", "Y"))
        else:
            found.append(part)
    return found


@rewrite(
    "embedding_eltwise_layernorm_fuse_pass",
    Op(
        layer_norm,
        Var("x", rank=3),
        Var("gain"),
        Var("bias"),
        begin_norm_axis=2,
        epsilon=Attr("eps"),
    ),
)
def fuse_embeddings(
    graph: FrozenGraph, x: Variable, gain: Variable, bias: Variable, eps: float
) -> Variable | None:
    """The embeddings of words, places and segments, added and normalized."""
    ids, tables = [], []
    for part in _summands(graph, x):
        found = looked_up(graph, part) if graph.is_private(part.name) and part.ndim == 3 else None
        if found is None or found[1].ndim != (3 if found[0].type == lookup_table.type else 2):
            return None
        ids.append(found[1])
        tables.append(found[2])
    if len(ids) < 2 or len({(table.shape[1], table.dtype) for table in tables}) > 1:
        return None
    return emit(
        fused_embedding_eltwise_layernorm,
        ids,
        list(map(graph.constant, tables)),
        bias,
        gain,
        epsilon=eps,
    )
