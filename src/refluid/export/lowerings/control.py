"""Loops, branches and tensor arrays."""

import functools
import json
from typing import Any

import numpy as np

from refluid.export.arrays import TensorArray
from refluid.export.bodies import Values, choose, repeat, scan
from refluid.export.graph import Sym, constant, op
from refluid.export.scope import Scope
from refluid.export.sequences import from_lengths, join, pick
from refluid.export.support import (
    arange,
    as_count,
    decline,
    expand,
    places_of,
    product,
    reshape,
    value_of,
)
from refluid.export.table import lowers
from refluid.ir import Block, Operator
from refluid.ir.dataflow import overwrites, reads, writes
from refluid.ops.loaded import grouped


def _needs(block: Block) -> set[str]:
    """The names whose earlier values a turn may see."""
    needed: set[str] = set()
    for inner in reversed(block.ops):
        needed = needed.difference(overwrites(inner)).union(reads(inner))
    return needed


@lowers(ignores="is_test")
def while_(condition: list[Sym], *, sub_block: Block, scope: Scope, operator: Operator) -> None:
    flag = operator.inputs["Condition"][0]
    live = scope.live | _needs(sub_block) | {flag}
    names = [name for name in writes(operator) if name in live]
    if flag not in names:
        decline("when nothing in its block changes the condition")

    def turn(values: Values) -> tuple[Sym, Values]:
        after = scope.block(sub_block, dict(zip(names, values, strict=True)), names)
        return after[names.index(flag)].to(bool), after

    end = repeat(list(map(scope.get, names)), turn, condition[0].to(bool))
    scope.values.update(zip(names, end, strict=True))


@lowers("conditional_block", "conditional_block_infer")
def conditional_block(
    cond: list[Sym],
    *,
    sub_block: Block,
    is_scalar_condition: bool,
    scope: Scope,
    operator: Operator,
) -> None:
    names = [name for name in writes(operator) if name in scope.live]
    if is_scalar_condition:
        runs = cond[0]
    else:
        runs = op.Less([0], [product(size for x in cond for size in x.sizes())])
    if names:
        after = choose(
            runs, lambda: scope.block(sub_block, {}, names), lambda: list(map(scope.get, names))
        )
        scope.values.update(zip(names, after, strict=True))


def _if_chosen(mask: Sym, index: int, then: Any, otherwise: Any) -> Any:
    return choose(op.Equal(mask.to(np.int32), index), lambda: [then], lambda: [otherwise])[0]


@lowers()
def select_input(x: list[Any], mask: Sym) -> Any:
    return functools.reduce(
        lambda rest, at: _if_chosen(mask, at, x[at], rest), range(1, len(x)), x[0]
    )


@lowers()
def select_output(x: Any, mask: Sym, out: list[Any]) -> list[Any]:
    return [_if_chosen(mask, at, x, old) for at, old in enumerate(out)]


@lowers(ignores="has_states")
def recurrent(
    inputs: list[Sym],
    first: list[Sym],
    *,
    sub_block: Block,
    ex_states: list[str],
    states: list[str],
    reverse: bool,
    scope: Scope,
    operator: Operator,
) -> list[Sym]:
    given = [*operator.inputs["inputs"], *ex_states]

    def step(*values: Sym) -> tuple[list[Sym], list[Sym]]:
        wanted = [*states, *operator.output("outputs")]
        found = scope.block(sub_block, dict(zip(given, values, strict=True)), wanted)
        return found[: len(states)], found[len(states) :]

    return scan(step, inputs, first, reverse).history


lowers("rnn_memory_helper")(lambda x: x)
lowers("write_to_array")(lambda x, i, out: (out or TensorArray.empty(x)).written(as_count(i), x))
lowers("lod_array_length")(lambda x: x.length if x else constant([0], np.int64))


def _filled(array: TensorArray | None) -> TensorArray:
    return array or decline("when it may read an array before anything is written to it")


lowers("read_from_array")(lambda x, i: _filled(x).read(as_count(i)))


@lowers()
def tensor_array_to_tensor(x: TensorArray, *, axis: int, use_stack: bool) -> tuple[Sym, Sym]:
    def measure(values: Values) -> tuple[None, Values]:
        item = x.read(values[0].size(0))
        size = item.size(axis) if -item.ndim <= axis < item.ndim else 1
        return None, [op.Concat(values[0], [size], axis=0)]

    joined = _filled(x).joined(axis, use_stack)
    (sizes,) = repeat([constant([], np.int64)], measure, times=x.length)
    return joined, sizes.to(np.int32)


@lowers()
def split_lod_tensor(x: Sym, mask: Sym, *, level: int) -> list[Sym]:
    flags = reshape(mask.to(bool), -1)
    return [pick(x, places_of(side), level) for side in (flags, ~flags)]


@lowers("merge_lod_tensor", "merge_lod_tensor_infer")
def merge_lod_tensor(x: Sym, mask: Sym, in_true: Sym, in_false: Sym, *, level: int) -> Sym:
    flags = reshape(mask.to(bool), -1)
    trues = in_true.lod[0].size(0) - 1 if in_true.lod else in_true.size(0)
    picks = op.Where(flags, from_lengths(flags)[:-1], from_lengths(~flags)[:-1] + trues)
    merged = pick(join([in_true, in_false]), picks)
    return merged.with_lod(*x.lod[:level], *merged.lod)


@lowers()
def gather_tree(ids: Sym, parents: Sym) -> Sym:
    def step(words: Sym, origins: Sym, beams: Sym) -> tuple[list[Sym], list[Sym]]:
        return [op.GatherElements(origins, beams, axis=1)], [
            op.GatherElements(words, beams, axis=1)
        ]

    last = expand(arange(ids.size(2), parents.dtype), ids.sizes()[1:])
    return scan(step, [ids, parents], [last], reverse=True).history[0]


@lowers(
    ignores="first_n message summarize print_tensor_name print_tensor_type print_tensor_shape "
    "print_tensor_layout print_tensor_lod print_phase"
)
def print_(x: Sym) -> Sym:
    """An exported graph prints nothing."""
    return x


lowers("assert", ignores="cond data summarize")(lambda: None)


@lowers()
def with_attributes(
    values: list[Sym],
    x: list[Sym],
    *,
    inner: str,
    input_slots: list[str],
    output_slots: list[str],
    value_names: list[str],
    fixed: str,
    scope: Scope,
    operator: Operator,
) -> list[Any]:
    """ONNX's attributes are constants, so the tensors that stand for them must be too."""
    attrs = json.loads(fixed)
    for name, parts in grouped(value_names, values).items():
        items = [item for part in parts for item in value_of(part, f"`{name}`").ravel().tolist()]
        attrs[name] = items[0] if len(items) == 1 else items
    inputs, outputs = (
        grouped(input_slots, operator.input("X")),
        grouped(output_slots, operator.output("Out")),
    )
    bound = Operator(operator.block, inner, inputs, outputs, attrs)
    scope.lower([bound], ())
    return [scope.values.get(name) for name in operator.output("Out")]
