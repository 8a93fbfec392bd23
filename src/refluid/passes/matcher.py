"""The one matcher. It alone decides whether a rewrite is safe, for Programs are not SSA."""

import collections
import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from refluid.errors import RefluidError
from refluid.ir import BlockBuilder, Call, Operator, Program, Spec, Variable, building, emit
from refluid.ir.attributes import complete, refuse_unknown
from refluid.ir.dataflow import reads, writes
from refluid.ops.tensor.creation import assign
from refluid.passes.graph import Graph
from refluid.passes.patterns import (
    Attr,
    Either,
    Maybe,
    Op,
    Param,
    Pattern,
    Rewrite,
    Var,
    Vars,
    root_types,
)

_serial = itertools.count()


class Match(NamedTuple):
    bound: dict[str, Any]
    ops: tuple[Operator, ...] = ()

    def binding(self, name: str, value: Any) -> Iterator["Match"]:
        earlier = self.bound.get(name, value)
        if earlier is value or (not isinstance(value, Variable) and earlier == value):
            yield Match({**self.bound, name: value}, self.ops)


def _result(op: Operator) -> str | None:
    return (
        next(iter(op.output(op.definition.results[0].name)), None)
        if op.definition.results
        else None
    )


def _match_slot(
    graph: Graph, pattern: Any, names: list[str], reader: Operator, match: Match
) -> Iterator[Match]:
    if isinstance(pattern, Either):
        for choice in pattern.choices:
            yield from _match_slot(graph, choice, names, reader, match)
    elif isinstance(pattern, list):
        if len(pattern) == len(names):
            yield from _match_slots(
                graph, [(p, [n]) for p, n in zip(pattern, names, strict=True)], reader, match
            )
    elif isinstance(pattern, Vars):
        yield Match({**match.bound, pattern.name: list(map(graph.block.resolve, names))}, match.ops)
    elif not names:
        if pattern is None or isinstance(pattern, Maybe):
            yield from [match] if pattern is None else match.binding(pattern.name, None)
    elif len(names) == 1 and isinstance(pattern, Var):
        variable = graph.block.resolve(names[0])
        if pattern.rank in (None, variable.ndim) and (
            variable.persistable or not isinstance(pattern, Param)
        ):
            yield from match.binding(pattern.name, variable)
    elif len(names) == 1 and isinstance(pattern, Op):
        producer = graph.producer(names[0], reader)
        if (
            producer is not None
            and producer.type in pattern.types
            and _result(producer) == names[0]
        ):
            yield from _match_op(graph, pattern, producer, match)


def _match_slots(
    graph: Graph, slots: Sequence[tuple[Any, list[str]]], reader: Operator, match: Match
) -> Iterator[Match]:
    if not slots:
        yield match
        return
    for extended in _match_slot(graph, *slots[0], reader, match):
        yield from _match_slots(graph, slots[1:], reader, extended)


def attributes_of(op: Operator) -> dict[str, Any]:
    """The operator's attributes as `emit` takes them."""
    definition = op.definition
    return {
        definition.attributes[name].parameter: v
        for name, v in complete(definition, op.attrs).items()
    }


def _match_op(graph: Graph, pattern: Pattern, op: Operator, match: Match) -> Iterator[Match]:
    if isinstance(pattern, Either):
        for choice in pattern.choices:
            yield from _match_op(graph, choice, op, match)
    if not isinstance(pattern, Op) or op.type not in pattern.types:
        return
    definition, attrs = op.definition, attributes_of(op)
    refuse_unknown(definition, op.attrs, [slot for slot, names in op.inputs.items() if names])
    found: Match | None = Match(match.bound, (*match.ops, op))
    if pattern.bind:
        found = found and next(found.binding(pattern.bind, op), None)
    for attribute in definition.attributes.values():
        value = attrs.get(attribute.parameter)
        wanted = pattern.attrs.get(
            attribute.parameter, value if pattern.bind else attribute.default
        )
        if isinstance(wanted, Attr):
            found = found and next(found.binding(wanted.name, value), None)
        elif value != (list(wanted) if isinstance(wanted, tuple) else wanted):
            return
    if found is not None:
        slots = [
            (
                pattern.operands[i]
                if i < len(pattern.operands)
                else pattern.attrs.get(s.parameter),
                op.input(s.name),
            )
            for i, s in enumerate(definition.inputs)
            if s.accepts
        ]
        yield from _match_slots(graph, slots, op, found)


class Replacing(BlockBuilder):
    """Names its variables by itself: the user's counters must not move."""

    def apply(self, call: Call) -> list[Variable]:
        return super().apply(call._replace(name="rewritten"))

    def temporary(self, prefix: str, spec: Spec) -> Variable:
        while (name := f"{prefix}.{next(_serial)}") in self.block.vars:
            pass
        return Variable(self.block, name=name, spec=spec)


def _build(graph: Graph, rule: Rewrite, match: Match, output: str) -> list[Operator] | None:
    """The replacement, writing to the root's own variable."""
    block = graph.block
    kept, block.ops = block.ops, []
    try:
        with building(Replacing(block)):
            result = rule.replace(**match.bound, **({"graph": graph} if rule.sees_graph else {}))
            if result is None:
                return None
            if not any(result.name in op.output_arg_names for op in block.ops):
                result = emit(assign, result)
        for op in block.ops:
            op._rename_input(result.name, output)
            op._rename_output(result.name, output)
            op.source, op.role = match.ops[0].source, match.ops[0].role
        return block.ops
    except RefluidError:  # Old models declare shapes that do not fit each other, and still run.
        return None
    finally:
        block.ops = kept


def _is_safe(graph: Graph, match: Match, replacement: Sequence[Operator]) -> bool:
    """Whether the program cannot tell the replacement, at the root's place, from the matched operators."""
    root, matched = match.ops[0], set(match.ops)
    rewritten = {name for op in replacement for name in writes(op)}
    still_read = {name for op in replacement for name in reads(op)}
    for op in matched:
        if any(graph.any_between(graph.writers[name] - matched, op, root) for name in reads(op)):
            return False
        for name in writes(op):
            outside = graph.readers[name] - matched
            if name not in rewritten and (outside or graph.is_pinned(name) or name in still_read):
                return False
            if graph.any_between(outside | (graph.writers[name] - matched), op, root):
                return False
    return True


def _apply(graph: Graph, rule: Rewrite, root: Operator) -> list[Operator] | None:
    output = _result(root)
    for match in _match_op(graph, rule.pattern, root, Match({})) if output else ():
        replacement = _build(graph, rule, match, str(output))
        if replacement is not None and _is_safe(graph, match, replacement):
            last = replacement[-1]
            if last.type == assign.type and graph.bypass(root, str(output), last.inputs["X"][0]):
                replacement.pop()
            elif last.type == root.type == assign.type:
                return None
            at = graph.position[root]
            graph.remove(set(match.ops))
            graph.insert(replacement, at)
            return replacement
    return None


def rewrite_graph(graph: Graph, rules: Sequence[Rewrite]) -> collections.Counter[str]:
    """Operators are visited in order, and each replacement is visited in its turn."""
    by_root = collections.defaultdict(list)
    for rule in rules:
        for op_type in root_types(rule.pattern):
            by_root[op_type].append(rule)
    counts: collections.Counter[str] = collections.Counter()
    pending = [op for op in reversed(graph.ordered()) if op.type in by_root]
    while pending:
        op = pending.pop()
        for rule in by_root.get(op.type, ()) if op in graph.position else ():
            try:
                replacement = _apply(graph, rule, op)
            except RefluidError:  # A faulty operator is left for the plan, which explains it.
                break
            if replacement is not None:
                counts[rule.name] += 1
                pending += reversed(replacement)
                break
    graph.store()
    return counts


def apply_rewrites(
    program: Program, rules: Sequence[Rewrite], kept: Collection[str]
) -> collections.Counter[str]:
    """Rewrite the global block, and count each pass's matches. `kept` is what is fed or fetched."""
    roots = {op_type for rule in rules for op_type in root_types(rule.pattern)}
    if not any(op.type in roots for op in program.global_block().ops):
        return collections.Counter()
    return rewrite_graph(Graph(program, kept), rules)
