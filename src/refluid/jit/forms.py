"""One value for a name that has another on each path: after a branch, or at the top of a loop.

A form says what the paths' values have in common. What is the same on all stays a Python value.
Each tensor or number that differs gets a variable, which every path writes. A list whose length
differs becomes a tensor array.
"""

import copy
import dataclasses
import functools
import numbers
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from refluid.build.control.loops import While
from refluid.eager.layer import Layer
from refluid.errors import user_source
from refluid.ir import FLOATS, Operator, Spec, Variable, VarType, current_builder, unique_name
from refluid.jit.state import UNBOUND, Changes, Snapshot, has_state, same
from refluid.jit.symbols import (
    NUMBER_TYPES,
    Items,
    Number,
    Traced,
    Unknown,
    apply,
    as_number,
    cast,
    refusal,
    traced,
    type_of_number,
)

DEAD: Any = object()  # What a name has on a path that never reads it again.

_INDICES = {VarType.INT32, VarType.INT64}


@dataclass(frozen=True, eq=False)
class Fixed:
    """A value as one path left it. As a form: the very same value on every path."""

    value: Any
    parts: dict[Any, "Fixed"] | None = None  # Its items or attributes, at that time.
    is_local: bool = False  # It is or holds a tensor that exists only inside the path's block.

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and same(self.value, other.value)


@dataclass(frozen=True)
class Varying:
    """A tensor or a number. `holder` is the variable, once there is one."""

    spec: Spec
    is_number: bool = False
    optional: bool = False  # Some path leaves None, or nothing.
    unusable: str | None = None
    holder: Traced | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Growing:
    """A list of any length."""

    item: Varying
    holder: Items | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Nest:
    """Lists, tuples, dicts or objects that are alike but for their parts."""

    kind: type
    parts: dict[Any, "Form"]
    like: Any = field(compare=False)


@dataclass(frozen=True)
class Conflict:
    """Values that have nothing in common. That is a fault only if the name is read."""

    reason: str = field(compare=False)
    of_none: bool = field(default=False, compare=False)


Form: TypeAlias = Fixed | Varying | Growing | Nest | Conflict


def fixed(value: Any, state: Snapshot, changes: Changes, above: tuple[int, ...] = ()) -> Fixed:
    """A value on the path that made `changes`, seen from the block around that path."""
    if isinstance(value, Traced):
        return Fixed(value, is_local=current_builder().block.find(value.name) is None)
    is_new = not state.knows(value)
    if id(value) in above:
        return Fixed(value)
    if isinstance(value, list | dict):
        content = state.content(value, changes)
    elif isinstance(value, tuple):
        content = dict(enumerate(value))
    elif is_new and has_state(value) and not isinstance(value, Layer):
        content = vars(value)
    else:
        return Fixed(value)
    parts = {key: fixed(v, state, changes, (*above, id(value))) for key, v in content.items()}
    return Fixed(value, parts, is_new and any(part.is_local for part in parts.values()))


def _opened(form: Form) -> Form:
    """The form of all values like a fixed one. Strings, layers and the like stay fixed."""
    if not isinstance(form, Fixed):
        return form
    value = form.value
    if isinstance(value, Unknown):
        return Conflict(value._reason)
    if isinstance(value, Traced):
        is_number = value.are_numbers if isinstance(value, Items) else isinstance(value, Number)
        if isinstance(value, Items):
            return Growing(Varying(value.spec.with_kind(VarType.LOD_TENSOR), is_number))
        return Varying(value.spec, is_number, value.absent is not None, value.unusable)
    if isinstance(value, Variable):
        return Varying(value.spec)
    if isinstance(value, numbers.Real | np.bool_):
        return Varying(Spec((1,), type_of_number(value)), is_number=True)  # type: ignore[arg-type]
    if form.parts is None:
        return form
    nest = Nest(type(value), {key: form_of(part) for key, part in form.parts.items()}, value)
    return _growing(nest) if any(isinstance(p.value, Items) for p in form.parts.values()) else nest


def form_of(value: Fixed) -> Form:
    """The narrowest form in which a value outlasts its block."""
    return _opened(value) if value.is_local else value


def _label(form: Form) -> str:
    if isinstance(form, Fixed):
        return "unset" if form.value is UNBOUND else f"{form.value!r:.40}"
    if isinstance(form, Varying):
        return "a number" if form.is_number else f"a tensor ({form.spec})"
    return f"a {form.kind.__name__} of {len(form.parts)}" if isinstance(form, Nest) else "a list"


def _growing(*lists: Nest | Growing) -> Form:
    parts = [
        p for each in lists for p in (each.parts.values() if isinstance(each, Nest) else [each])
    ]
    items = [part.item if isinstance(part, Growing) else part for part in map(_opened, parts)]
    tensors = [item for item in items if isinstance(item, Varying)]
    item = functools.reduce(_varying, tensors) if tensors else None
    if item is None or item.unusable or len(tensors) < len(items):
        return Conflict(
            "a list of any length, whose items are not all tensors of one rank and type"
        )
    return Growing(dataclasses.replace(item, optional=False))


def _common_dtype(one: Varying, other: Varying) -> VarType | None:
    types = {one.spec.dtype, other.spec.dtype}
    if len(types) == 1 or (one.is_number and other.is_number):
        return min(types) if len(types) == 1 else max(types, key=NUMBER_TYPES.index)
    if not (one.is_number or other.is_number):
        return VarType.INT64 if types == _INDICES else None
    number, tensor = (one.spec, other.spec) if one.is_number else (other.spec, one.spec)
    if tensor.dtype in FLOATS:
        return tensor.dtype
    if number.dtype in FLOATS:
        return VarType.FP32
    return number.dtype if tensor.dtype == VarType.BOOL else tensor.dtype


def _varying(one: Varying, other: Varying) -> Varying:
    shapes = one.spec.shape, other.spec.shape
    rank, dtype = max(map(len, shapes)), _common_dtype(one, other)
    # A single element broadcasts, so it may stand in for a tensor of any rank.
    first, second = (shape * rank if shape == (1,) else shape for shape in shapes)
    if len(first) != len(second) and all(shapes) and (0 in first) != (0 in second):
        # Code puts an empty tensor of any rank where there is nothing to compute.
        first = second = (None, *(second if 0 in first else first)[1:])
    unusable = one.unusable or other.unusable
    if one.spec.kind == other.spec.kind != VarType.LOD_TENSOR and not all(shapes):
        spec = one.spec if one.spec.shape else other.spec  # A tensor array that is still empty.
    elif unusable or dtype is None or len(first) != len(second):
        unusable = (
            unusable or f"a tensor that is {one.spec} or {other.spec}, depending on the input"
        )
        spec = one.spec
    else:
        shape = [a if a == b else None for a, b in zip(first, second, strict=True)]
        spec = one.spec.with_shape(shape).with_dtype(dtype)
    return Varying(
        spec, one.is_number and other.is_number, one.optional or other.optional, unusable
    )


def _is(form: Form, value: object) -> bool:
    return isinstance(form, Fixed) and form.value is value


def _or_unbound(form: Form) -> Form:
    """A variable that only some paths assign. Reading it on another is a fault anyway."""
    if isinstance(form, Nest):
        return Nest(form.kind, {k: _or_unbound(part) for k, part in form.parts.items()}, form.like)
    return dataclasses.replace(form, optional=True) if isinstance(form, Varying) else form


def join(one: Form, other: Form, unset_is_seen: bool = False) -> Form:
    """What two forms have in common. `unset_is_seen`: code can ask whether the slot is set."""
    if _is(other, DEAD) or (isinstance(one, Fixed) and one == other):
        return one
    if _is(one, DEAD):
        return other
    if not unset_is_seen and (_is(one, UNBOUND) or _is(other, UNBOUND)):
        return _or_unbound(other if _is(one, UNBOUND) else one)
    one, other = _opened(one), _opened(other)
    for first, second in ((one, other), (other, one)):
        if isinstance(first, Conflict):
            return first
        if isinstance(first, Varying) and (_is(second, None) or _is(second, UNBOUND)):
            return dataclasses.replace(first, optional=True)
    if isinstance(one, Varying) and isinstance(other, Varying):
        return _varying(one, other)
    if isinstance(one, Nest) and isinstance(other, Nest):
        are_sequences = {one.kind, other.kind} == {list, tuple}
        if (one.kind is other.kind or are_sequences) and one.parts.keys() == other.parts.keys():
            parts = {key: join(part, other.parts[key]) for key, part in one.parts.items()}
            return Nest(one.kind, parts, one.like)
    lists = [
        form
        for form in (one, other)
        if isinstance(form, Growing) or (isinstance(form, Nest) and form.kind in (list, tuple))
    ]
    if len(lists) == 2:
        return _growing(*lists)
    return Conflict(f"{_label(one)} or {_label(other)}", _is(one, None) or _is(other, None))


def conflicts(form: Form) -> Iterator[Conflict]:
    if isinstance(form, Conflict):
        yield form
    for part in form.parts.values() if isinstance(form, Nest) else ():
        yield from conflicts(part)


def new_variable(spec: Spec) -> Variable:
    return Variable(current_builder().block, name=unique_name.generate("carried"), spec=spec)


def declared(form: Form) -> Form:
    """The same form, with a new variable of the current block for each part that varies."""
    if isinstance(form, Varying):
        holder = (Number if form.is_number else Traced)(new_variable(form.spec))
        holder.unusable = form.unusable
        if form.optional:
            holder.absent = Number(new_variable(Spec((1,), VarType.BOOL)))
        return dataclasses.replace(form, holder=holder)
    if isinstance(form, Growing):
        array = new_variable(form.item.spec.with_kind(VarType.LOD_TENSOR_ARRAY))
        return Growing(form.item, Items(array, form.item.is_number))
    if isinstance(form, Nest):
        return Nest(form.kind, {k: declared(part) for k, part in form.parts.items()}, form.like)
    return form


def value_of(form: Form) -> Any:
    """What Python code sees of a declared form."""
    match form:
        case Fixed():
            return form.value
        case Varying():
            return form.holder
        case Growing():
            return [form.holder]
        case Conflict():
            return Unknown(form.reason)
    parts = {key: value_of(part) for key, part in form.parts.items()}
    if issubclass(form.kind, list | tuple):
        return getattr(form.kind, "_make", form.kind)(parts.values())
    twin = copy.copy(form.like)
    store = twin if isinstance(twin, dict) else vars(twin)
    store.clear()
    store.update(parts)
    return twin


def write(kind: str, target: Variable, **inputs: Variable) -> None:
    """Append an operator that writes to `target`, which keeps the Spec that all paths share."""
    block = current_builder().block
    read = {slot: [block.resolve(variable).name] for slot, variable in inputs.items()}
    written = {"Out": [target.name]}
    block.add(Operator(block, kind, read, written, {}, block.program.role, user_source()))


def _fitted(form: Varying, value: Any, keeps_rank: bool = False) -> Traced:
    """A path's value in the type of the form. For one that has none, zeros."""
    spec = form.spec
    if isinstance(value, numbers.Real | np.bool_):
        value = as_number(value, spec.dtype)  # type: ignore[arg-type]
    elif not isinstance(value, Variable):
        if spec.kind != VarType.LOD_TENSOR:
            return Traced(new_variable(spec))
        shape = [1 if size is None else size for size in spec.shape]
        return apply("fill_constant", shape=shape, dtype=spec.dtype, value=0.0)
    keeps_rank &= not isinstance(value, Number)
    tensor = Traced(traced(value))
    if form.unusable or not tensor.is_tensor:
        return tensor
    if tensor.ndim != spec.ndim and 0 in tensor.spec.shape:
        shape = [0, *(size or 1 for size in spec.shape[1:])]
        return apply("fill_constant", shape=shape, dtype=spec.dtype, value=0.0)
    if tensor.ndim != spec.ndim and not keeps_rank:
        tensor = apply("reshape2", tensor, shape=[1] * spec.ndim)
    return cast(tensor, spec.dtype)


def _append(array: Items, item: Varying, values: Sequence[Any]) -> None:
    for value in values:
        if not isinstance(value, Items):
            checked = (
                apply("assign", value) if getattr(value, "absent", None) is not None else value
            )
            write("write_to_array", array, X=_fitted(item, checked), I=as_number(array.length()))
            continue
        index, count = as_number(0), as_number(value.length())
        going = index < count
        with While(going).block():
            _append(array, item, [value.read(index)])
            write("assign", index, X=index + 1)
            write("assign", going, X=index < count)


def _fill(form: Growing, values: Sequence[Any]) -> None:
    """Put items into the form's array, which is empty."""
    assert form.holder is not None
    first = values[0] if values else None
    alike = isinstance(first, Items) and first.spec.ndim == form.holder.spec.ndim
    if isinstance(first, Items) and alike and first.dtype == form.holder.dtype:
        write("assign", form.holder, X=first)
        values = values[1:]
    _append(form.holder, form.item, values)


def packed(values: Sequence[Any]) -> Items:
    """The items of a list, which must be tensors or numbers, as one tensor array."""
    if len(values) == 1 and isinstance(values[0], Items):
        return values[0]
    form = declared(_growing(Nest(list, dict(enumerate(map(Fixed, values))), values)))
    if not isinstance(form, Growing) or form.holder is None:
        raise refusal(
            "a list whose length or index depends on the input, "
            "and whose items are not all tensors of one rank and type"
        )
    _fill(form, values)
    return form.holder


def _leaves(form: Form, value: Fixed) -> Iterator[tuple[Varying | Growing, Fixed]]:
    if isinstance(form, Varying | Growing):
        yield form, value
    for key, part in form.parts.items() if isinstance(form, Nest) else ():
        yield from _leaves(part, value if value.parts is None else value.parts[key])


def store(pairs: Sequence[tuple[Form, Fixed]], in_loop: bool = False, again: bool = False) -> None:
    """Write a path's values to the variables of declared forms.

    `again`: the variables hold earlier values, so all are read before any is written.
    """
    leaves = [leaf for form, value in pairs for leaf in _leaves(form, value)]
    holders = [form.holder for form, _ in leaves if form.holder is not None]
    targets = {v.name for holder in holders for v in (holder, holder.absent) if v is not None}
    writes: list[Callable[[], None]] = []

    def kept(value: Any) -> Any:
        if not (again and isinstance(value, Traced) and value.name in targets):
            return value
        twin = apply("assign", Traced(value))
        return Items(twin, value.are_numbers) if isinstance(value, Items) else type(value)(twin)

    def assign(target: Traced, source: Traced) -> None:
        if source.name != target.name:
            writes.append(functools.partial(write, "assign", target, X=kept(source)))

    for form, given in leaves:
        value = given.value
        assert form.holder is not None
        if isinstance(form, Varying):
            assign(form.holder, _fitted(form, value, keeps_rank=not in_loop))
            if form.holder.absent is not None:
                absent = getattr(value, "absent", None)
                is_unset = value is None or value is UNBOUND
                assign(form.holder.absent, as_number(is_unset) if absent is None else absent)
            if type(value) is Traced and not given.is_local and value is not form.holder:
                form.holder.aliases += [value, *value.aliases]
                value.aliases += [] if in_loop else [form.holder]
            continue
        items = [part.value for part in (given.parts or {}).values()]
        if not again:
            _fill(form, items)
        elif items and items[0] is form.holder:
            added = list(map(kept, items[1:]))
            writes.append(functools.partial(_append, form.holder, form.item, added))
        else:
            fresh = declared(form)
            assert isinstance(fresh, Growing) and fresh.holder is not None
            _fill(fresh, items)
            assign(form.holder, fresh.holder)
    for perform in writes:
        perform()
