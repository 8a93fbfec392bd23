"""Any chain of pointwise operators becomes one, and joins the batch normalization before it."""

import functools
import heapq

from refluid.ir import Operator, Variable, VarType, emit
from refluid.ir.dataflow import reads
from refluid.ops.fused.batch_norm import fused_batch_norm
from refluid.ops.fused.pointwise import (
    Chain,
    Link,
    fused_pointwise,
    is_expressible,
)
from refluid.passes.graph import Graph
from refluid.passes.matcher import attributes_of, replace_if_safe, result_of
from refluid.passes.rows import operand_slots

NAME = "pointwise_fuse_pass"

_MOST_LINKS = 24  # Beyond this, a chain's values no longer fit the first cache.


def _link(op: Operator, operands: tuple[int, ...]) -> Link:
    attrs = attributes_of(op)
    attrs.pop("axis", None)  # The chain lines its inputs up beforehand.
    return Link(op.definition, tuple(attrs.items()), operands)


def _can_link(graph: Graph, op: Operator, rank: int) -> bool:
    if not op.definition.pointwise or op.definition.random:
        return False
    operands = graph.operands(op, *operand_slots(op))
    result = graph.block.resolve(str(result_of(op)))
    return (
        len(operands) == len(op.input_arg_names)
        and result.ndim == rank == max(x.ndim for x in operands)
        and all(graph.is_ranked(x) and x.dtype == VarType.FP32 for x in (result, *operands))
        and is_expressible(_link(op, tuple(range(len(operands)))))
    )


def _serves_only(graph: Graph, op: Operator, chain: set[Operator], root: Operator) -> bool:
    """Whether `op`'s result goes nowhere but into the chain, and may be computed at its end."""
    name = str(result_of(op))
    return (
        not graph.is_pinned(name)
        and graph.readers[name] <= chain
        and not any(graph.is_written_between(n, op, root) for n in reads(op))
    )


def _chain_before(graph: Graph, root: Operator, rank: int) -> list[Operator]:
    """The pointwise operators that serve `root` alone, and `root`, in order."""
    chain, seen, pending = set[Operator](), {root}, [(graph.latest_first(root), root)]
    while pending and len(chain) < _MOST_LINKS:
        _, op = heapq.heappop(pending)
        if op is root or (_can_link(graph, op, rank) and _serves_only(graph, op, chain, root)):
            chain.add(op)
            for maker in {graph.producer(name, op) for name in reads(op)} - seen:
                if maker is not None:
                    seen.add(maker)
                    heapq.heappush(pending, (graph.latest_first(maker), maker))
    return sorted(chain, key=graph.position.__getitem__)


def _operands(graph: Graph, op: Operator, rank: int) -> list[tuple[Variable, int]]:
    """Each operand, with the axis from which it is broadcast."""
    axis = attributes_of(op).get("axis", -1)
    return [(x, axis if x.ndim < rank else -1) for x in graph.operands(op, *operand_slots(op))]


@functools.lru_cache(1024)
def _shared(chain: Chain) -> Chain:
    """A network repeats its chains, and each need be traced only once."""
    return chain


def _as_chain(graph: Graph, ops: list[Operator], rank: int) -> tuple[Chain, list[Variable]]:
    """The chain and its inputs, of which the first is the one whose LoD the result has."""
    made = {str(result_of(op)): op for op in ops[:-1]}
    leader = ops[-1]
    while (first := _operands(graph, leader, rank)[0])[0].name in made:
        leader = made[first[0].name]
    given = [first, *(operand for op in ops for operand in _operands(graph, op, rank))]
    inputs = {(x.name, axis): x for x, axis in given if x.name not in made}
    numbers, links = {key: number for number, key in enumerate(inputs)}, []
    for op in ops:
        links.append(
            _link(op, tuple(numbers[x.name, axis] for x, axis in _operands(graph, op, rank)))
        )
        numbers[str(result_of(op)), -1] = len(inputs) + len(links) - 1
    return _shared(Chain(tuple(links), tuple(axis for _, axis in inputs), rank)), list(
        inputs.values()
    )


def _join_norm(
    graph: Graph, ops: list[Operator], chain: Chain, x: Variable, result: Variable
) -> bool:
    """A chain of one input is an activation, which a batch normalization can apply as it goes."""
    norm = graph.producer(x.name, ops[0])
    if norm is None or norm.definition is not fused_batch_norm or result_of(norm) != x.name:
        return False
    attrs = attributes_of(norm)
    if attrs["relu"] or "activation" in attrs:
        return False
    into = {"Y": result} | {
        slot: graph.results(norm, slot)[0] for slot in ("MeanOut", "VarianceOut")
    }
    given = graph.operands(norm, "X", "Scale", "Bias", "Mean", "Variance", "Z")
    with graph.emitting(like=norm) as replacement:
        emit(fused_batch_norm, *given, into=into, activation=chain, **attrs)
    return replace_if_safe(graph, [*reversed(ops), norm], replacement)


def _fuse(graph: Graph, root: Operator, result: Variable) -> bool:
    ops = _chain_before(graph, root, result.ndim)
    chain, inputs = _as_chain(graph, ops, result.ndim)
    if len(inputs) == 1 and _join_norm(graph, ops, chain, inputs[0], result):
        return True
    if len(ops) == 1:
        return False
    with graph.emitting(like=root) as replacement:
        fused = emit(fused_pointwise, inputs, chain=chain)
    replacement[0]._rename_output(fused.name, result.name)
    return replace_if_safe(graph, ops[::-1], replacement)


def fuse_chains(graph: Graph) -> int:
    """Counts the chains."""
    count = 0
    for root in reversed(graph.ordered()):
        if root in graph.position and root.definition.pointwise:
            result = graph.block.resolve(str(result_of(root)))
            count += _can_link(graph, root, result.ndim) and _fuse(graph, root, result)
    graph.store()
    return count
