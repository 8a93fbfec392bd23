"""A layer on an embedding has one result for each id, so it can be computed ahead as a table."""

import torch
from torch import Tensor

from refluid.ir import Operator, Variable, emit
from refluid.ops.fused.linear import Activation, fc
from refluid.ops.math.products import mul
from refluid.ops.nn.embedding import lookup_table, lookup_table_v2
from refluid.passes.inference.frozen import FrozenGraph
from refluid.passes.matcher import attributes_of
from refluid.passes.patterns import Attr, Either, Maybe, Op, Param, Var, rewrite


def looked_up(graph: FrozenGraph, x: Variable) -> tuple[Operator, Variable, Tensor] | None:
    """The lookup that makes `x`, its ids, and its table with the padding row as zeros."""
    lookup = graph.maker(x, lookup_table.type, lookup_table_v2.type)
    table = graph.value(lookup.inputs["W"][0]) if lookup else None
    if lookup is None or table is None or table.ndim != 2:
        return None
    padding = attributes_of(lookup)["padding_idx"]
    if not -1 <= padding < len(table):
        return None
    if padding != -1:
        table = table.index_fill(0, torch.tensor(padding), 0)
    return lookup, graph.operands(lookup, "Ids")[0], table


_X, _W = Var("x"), Param("w", rank=2)
_PRODUCT = Either(
    Op(fc, _X, _W, Maybe("b"), in_num_col_dims=Attr("split"), activation_type=Attr("activation")),
    Op(mul, _X, _W, x_num_col_dims=Attr("split")),
)


@rewrite("embedding_fc_fuse_pass", _PRODUCT)
def tabulate_product(
    graph: FrozenGraph,
    x: Variable,
    w: Variable,
    split: int,
    b: Variable | None = None,
    activation: Activation = "",
) -> Variable | None:
    found, weight, bias = looked_up(graph, x), graph.value(w), graph.value(b)
    if found is None or weight is None or (b is None) != (bias is None) or split != x.ndim - 1:
        return None
    lookup, ids, table = found
    cost = len(table) * weight.shape[1] * table.element_size()
    if (table.shape[1], table.dtype) != (
        len(weight),
        weight.dtype,
    ) or cost > graph.model.table_bytes:
        return None
    graph.model.table_bytes -= cost
    return emit(
        lookup.definition, graph.constant(fc(table, weight, bias, activation_type=activation)), ids
    )
