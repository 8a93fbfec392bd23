"""Products computed ahead: of two weights in a row, and of an embedding table with a weight."""

from typing import NamedTuple

import torch
from torch import Tensor

from refluid.ir import Operator, Variable, emit
from refluid.ops.fused.embeddings import fused_window_lookup
from refluid.ops.fused.linear import IN_PLACE_ACTIVATIONS, fc
from refluid.ops.math.elementwise import elementwise_add
from refluid.ops.math.products import mul
from refluid.ops.math.reduce import sum as add_all
from refluid.ops.nn.embedding import lookup_table, lookup_table_v2
from refluid.ops.sequence.windows import sequence_conv
from refluid.passes.inference.frozen import FrozenGraph
from refluid.passes.matcher import attributes_of
from refluid.passes.patterns import Attr, Either, Maybe, Op, Param, Var, Vars, rewrite

_JOINS = (add_all.type, elementwise_add.type)
_LINEAR = (mul.type, fc.type, *_JOINS)


class _Linear(NamedTuple):
    """The sum of each input times its matrix, plus a bias, all along the last axis."""

    terms: list[tuple[Variable, Tensor]]
    bias: Tensor

    @property
    def work(self) -> int:
        return sum(weight.numel() for weight in dict(self.terms).values())


def _total(parts: list[_Linear | None]) -> _Linear | None:
    known = [part for part in parts if part is not None]
    if len(known) < len(parts) or len({(p.bias.shape, p.bias.dtype) for p in known}) != 1:
        return None
    terms = [term for part in known for term in part.terms]
    return _Linear(terms, torch.stack([part.bias for part in known]).sum(0))


def _as_linear(graph: FrozenGraph, op: Operator | None, rank: int, private: bool) -> _Linear | None:
    """What `op` computes. With `private`, nothing else may read the parts that it is made of."""
    if op is None:
        return None
    attrs = attributes_of(op)
    if op.type in _JOINS:
        parts: list[_Linear | None] = []
        for operand in graph.operands(op, "X", "Y"):
            bias = graph.value(operand)
            if bias is not None and bias.ndim == 1 and attrs.get("axis") in (-1, rank - 1):
                parts.append(_Linear([], bias))
            elif private and not graph.is_private(operand):
                return None
            else:
                parts.append(_as_linear(graph, graph.maker(operand, *_LINEAR), rank, private))
        return _total(parts)
    x, *parameters = graph.operands(op, "Input", "X", "W", "Y", "Bias")
    weight, *biases = map(graph.value, parameters)
    split = attrs.get("in_num_col_dims") or attrs["x_num_col_dims"]
    plain = not attrs.get("activation_type") and attrs.get("y_num_col_dims", 1) == 1
    if weight is None or weight.ndim != 2 or not plain or not x.ndim == rank == split + 1:
        return None
    shifts = [None if bias is None else _Linear([], bias.flatten()) for bias in biases]
    return _total([_Linear([(x, weight)], weight.new_zeros(weight.shape[1])), *shifts])


def _shortened(graph: FrozenGraph, x: Variable, weight: Tensor) -> _Linear:
    """x @ weight, from the inputs of x where those are narrower than x."""
    inner = _as_linear(graph, graph.maker(x, *_LINEAR), x.ndim, private=False)
    fits = inner and (len(inner.bias), inner.bias.dtype) == (len(weight), weight.dtype)
    if inner is None or not fits or not 0 < inner.work < len(weight) ** 2:
        return _Linear([(x, weight)], weight.new_zeros(weight.shape[1]))
    return _Linear([(source, first @ weight) for source, first in inner.terms], inner.bias @ weight)


_ANY_LINEAR = Either(
    Op([mul, fc], Var("_x"), Var("_w"), Maybe("_bias"), bind="op"),
    Op(elementwise_add, Var("_x"), Var("_y"), bind="op"),
    Op(add_all, Vars("_parts"), bind="op"),
)


@rewrite("fc_chain_fuse_pass", _ANY_LINEAR)
def shorten_chain(graph: FrozenGraph, op: Operator, **_operands: object) -> Variable | None:
    """With no activation between them, a wide layer's successor can read that layer's own inputs."""
    result = graph.block.resolve(op.outputs["Out"][0])
    if graph.is_private(result):  # The whole sum that this is a part of gets its turn.
        (reader,) = graph.readers[result.name]
        if reader.type in _JOINS and _as_linear(graph, reader, result.ndim, private=True):
            return None
    before = _as_linear(graph, op, result.ndim, private=True)
    if before is None:
        return None
    after = _total([_Linear([], before.bias), *(_shortened(graph, *term) for term in before.terms)])
    if after is None or after.work >= before.work:
        return None
    weights: dict[Variable, Tensor] = {}
    for x, weight in after.terms:
        weights[x] = weights.get(x, 0) + weight
    biases = {next(iter(weights)): graph.constant(after.bias)}
    parts = [
        emit(fc, x, graph.constant(weight), biases.get(x), in_num_col_dims=result.ndim - 1)
        for x, weight in weights.items()
    ]
    return parts[0] if len(parts) == 1 else emit(add_all, parts)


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


def _afford(graph: FrozenGraph, table: Tensor, weight: Tensor, places: int = 1) -> bool:
    """Whether the two fit each other and their product fits the budget, which is then charged."""
    cost = len(table) * places * weight.shape[1] * table.element_size()
    fits = len(weight) == places * table.shape[1] and weight.dtype == table.dtype
    if not fits or cost > graph.model.table_bytes:
        return False
    graph.model.table_bytes -= cost
    return True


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
    activation: str = "",
) -> Variable | None:
    """A layer on an embedding has one result for each id."""
    found, weight, bias = looked_up(graph, x), graph.value(w), graph.value(b)
    if found is None or weight is None or (b and bias is None) or split != x.ndim - 1:
        return None
    lookup, ids, table = found
    if not _afford(graph, table, weight):
        return None
    rows = table @ weight if bias is None else bias.flatten().addmm(table, weight)
    rows = IN_PLACE_ACTIVATIONS[activation](rows) if activation else rows
    return emit(lookup.definition, graph.constant(rows), ids)


@rewrite(
    "embedding_seqconv_fuse_pass",
    Op(sequence_conv, _X, _W, contextLength=Attr("length"), contextStart=Attr("start")),
)
def tabulate_convolution(
    graph: FrozenGraph, x: Variable, w: Variable, length: int, start: int
) -> Variable | None:
    """Each word adds one row of a table for each place that it may have in the window."""
    found, weight = looked_up(graph, x), graph.value(w)
    if (
        found is None
        or weight is None
        or x.ndim != 2
        or not _afford(graph, found[2], weight, length)
    ):
        return None
    _, ids, table = found
    with_blank = torch.cat([table, table.new_zeros(1, table.shape[1])])
    rows = with_blank @ torch.cat(weight.chunk(length), 1)
    return emit(
        fused_window_lookup, graph.constant(rows.unflatten(1, (length, -1))), ids, start=start
    )
