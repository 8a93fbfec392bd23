"""Nodes with a graph inside: If, Loop and Scan, over tensors with LoD and records of tensors."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from onnx import helper

from refluid.export.graph import Count, Node, Sym, add_node, constant, new_graph, op
from refluid.export.signatures import unknown
from refluid.export.support import decline, full, reshape, scalar

OPEN = "?"  # In a form, a size that differs between turns or branches.
_NO_VALUE = 1.77113e27  # What Paddle's translated programs put in a variable that has none yet.

Values: TypeAlias = Sequence[Any]  # Syms, dataclasses of Syms, and None for no value.


def _mapped(function: Callable[..., Sym], value: Any, *others: Any) -> Any:
    """Apply to each tensor of a value, with the matching ones of others, or None where they lack it."""
    if isinstance(value, Sym):
        lods = [x.lod if x else () for x in others]
        return function(value, *others).with_lod(*_mapped(function, value.lod, *lods))
    if isinstance(value, tuple):
        rest = [[*(x or ()), *[None] * len(value)] for x in others]
        return tuple(_mapped(function, *parts) for parts in zip(value, *rest, strict=False))
    if value is None:
        return None
    names = [field.name for field in dataclasses.fields(value)]
    parts = ([getattr(x, name, None) for x in (value, *others)] for name in names)
    return type(value)(*(_mapped(function, *each) for each in parts))


def _leaves(forms: Values, values: Values | None = None) -> list[Sym]:
    """The tensors of `values`, as `forms` has them. Where one is missing, anything of its type."""
    found: list[Sym] = []

    def note(form: Sym, x: Sym | None) -> Sym:
        if x is None and form.listed:
            x = empty_list(form)
        found.append(x or full([n if isinstance(n, int) else 1 for n in form.shape], 0, form.dtype))
        return form

    _mapped(note, tuple(forms), tuple(forms if values is None else values))
    return found


def empty_list(item: Sym) -> Sym:
    empty = op.SequenceEmpty(dtype=helper.np_dtype_to_tensor_dtype(item.dtype))
    return dataclasses.replace(empty, dims=_form(item, None).dims)


def _form(x: Sym, other: Sym | None) -> Sym:
    """What two tensors have in common. With one alone, only its numbers are sure to last."""
    if other is None:
        dims = [n if isinstance(n, int) else OPEN for n in x.shape]
    elif (x.dtype, x.ndim, x.listed) != (other.dtype, other.ndim, other.listed):
        kinds = (f"{each.dtype} of rank {each.ndim}" for each in (x, other))
        decline(f"when a value may be {' or '.join(kinds)}")
    else:
        dims = [a if a == b else OPEN for a, b in zip(x.shape, other.shape, strict=True)]
    return Sym(x.dtype, tuple(dims), listed=x.listed)


def _depth(value: Any) -> int:
    return len(_leaves([value]))


def common_form(one: Any, other: Any) -> Any:
    if None not in (one, other) and type(one) is not type(other):
        decline("when a variable's kind depends on the path that is taken")
    return _mapped(_form, *sorted((one, other), key=_depth, reverse=True))


def _fresh(form: Sym) -> Sym:
    dims = tuple(unknown() if size == OPEN else size for size in form.shape)
    return Sym(form.dtype, dims, listed=form.listed)


def _instances(forms: Values) -> Values:
    found: Values = _mapped(_fresh, tuple(forms))
    return found


def _given(values: Values) -> Values:
    def is_placeholder(x: Any) -> bool:
        known = x.value if isinstance(x, Sym) and x.dims == (1,) and x.is_float else None
        return known is not None and bool(np.isclose(known[0], _NO_VALUE))

    return [None if is_placeholder(x) else x for x in values]


def choose(condition: Sym, then: Callable[[], Values], otherwise: Callable[[], Values]) -> Values:
    """The values that one of two functions builds. Only the chosen one's nodes run."""
    if condition.value is not None:
        return then() if condition.value.item() else otherwise()
    condition, bodies, results = condition.to(bool), {}, []
    for name, build in (("then_branch", then), ("else_branch", otherwise)):
        with new_graph() as bodies[name]:
            results.append(_given(build()))
    forms = list(map(common_form, *results))
    for body, values in zip(bodies.values(), results, strict=True):
        with new_graph(body):
            body.outputs = _leaves(forms, values)
    chosen = _instances(forms)
    add_node(Node("If", [condition], _leaves(chosen), bodies))
    return chosen


def repeat(
    start: Values,
    turn: Callable[[Values], tuple[Sym | None, Values]],
    condition: Sym | None = None,
    times: Count | None = None,
) -> Values:
    """Apply `turn`, which gives the next condition and values. Sizes that it changes become open."""
    start = _given(start)
    forms = [common_form(x, x) for x in start]
    while True:
        with new_graph() as body:
            going, before = Sym(np.dtype(bool), ()), _instances(forms)
            body.inputs = [Sym(np.dtype(np.int64), ()), going, *_leaves(before)]
            again, after = turn(before)
            settled, forms = forms, list(map(common_form, forms, _given(after)))
            if [x.dims for x in _leaves(forms)] == [x.dims for x in _leaves(settled)]:
                body.outputs = [reshape(again) if again else going, *_leaves(forms, _given(after))]
                break
    end = _instances(forms)
    limits = [None if times is None else scalar(times), reshape(condition or constant(True))]
    add_node(Node("Loop", [*limits, *_leaves(forms, start)], _leaves(end), {"body": body}))
    return end


class Scanned(NamedTuple):
    states: list[Sym]  # After the last step.
    history: list[Sym]  # What each step gave, along a new first axis.


def scan(
    step: Callable[..., tuple[Sequence[Sym], Sequence[Sym]]],
    inputs: Sequence[Sym],
    states: Sequence[Sym],
    reverse: bool = False,
) -> Scanned:
    """`step(*items, *states)` gives the next states and its results. There must be one step at least."""
    with new_graph() as body:
        before, items = (
            [Sym(x.dtype, x.dims) for x in states],
            [Sym(x.dtype, x.shape[1:]) for x in inputs],
        )
        after, results = step(*items, *before)
        body.inputs, body.outputs = [*before, *items], [*after, *results]
    last = [Sym(x.dtype, x.dims) for x in states]
    history = [Sym(y.dtype, (inputs[0].shape[0], *y.shape)) for y in results]
    attrs: dict[str, Any] = {"body": body, "num_scan_inputs": len(inputs)}
    if reverse:
        attrs |= {
            "scan_input_directions": [1] * len(inputs),
            "scan_output_directions": [1] * len(results),
        }
    add_node(Node("Scan", [*states, *inputs], [*last, *history], attrs))
    return Scanned(last, history)
