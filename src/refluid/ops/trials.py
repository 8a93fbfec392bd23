"""A failure that no rule explains: find the one change to the arguments with which the kernel runs."""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from refluid.errors import ArgumentError, DTypeError, RefluidError, ShapeError
from refluid.ir import AnyOp, show_shape
from refluid.ops.support import fluid_dtype
from refluid.values import Ragged, dense

_MOST_TRIALS = 200
_MOST_ELEMENTS = 10**8  # Of all trials' inputs together.


class _Trial(NamedTuple):
    finding: RefluidError  # What is wrong, if the kernel runs with these changes.
    inputs: Mapping[int, Any] = {}  # By the identity of the value that each replaces.
    attrs: Mapping[str, Any] = {}


class _Operand(NamedTuple):
    label: str
    value: Tensor | Ragged

    @property
    def data(self) -> Tensor:
        return dense(self.value)

    def replaced(self, data: Tensor) -> dict[int, Any]:
        ragged = isinstance(self.value, Ragged)
        return {id(self.value): Ragged(data, self.value.lod) if ragged else data}  # type: ignore[union-attr]


def _operands(definition: AnyOp, given: Sequence[Any]) -> list[_Operand]:
    slots = [slot for slot in definition.inputs if slot.accepts]
    return [
        _Operand(f"input {at} of " * slot.many + f"<{slot.parameter}>", item)
        for slot, value in zip(slots, given, strict=False)
        for at, item in enumerate(value if slot.many else [value])
        if isinstance(item, Tensor | Ragged)
    ]


def _other_dtypes(operands: Sequence[_Operand]) -> Iterator[_Trial]:
    present = [operand.data.dtype for operand in operands]
    for wanted in dict.fromkeys([torch.float32, *present, torch.int64]):
        for found in dict.fromkeys(dtype for dtype in present if dtype != wanted):
            odd = [operand for operand in operands if operand.data.dtype == found]
            label = fluid_dtype(wanted).label
            beside = next((f", beside {o.label}" for o in operands if o.data.dtype == wanted), "")
            for group in [*([operand] for operand in odd), odd]:
                names = " and ".join(operand.label for operand in group)
                finding = DTypeError(
                    f"cannot take {names} as {fluid_dtype(found).label}"
                    + (beside and f"{beside}, which is {label}"),
                    fix=f"make {names} {label}: declare it so, or use astype({label!r})",
                )
                casts = [operand.replaced(operand.data.to(wanted)) for operand in group]
                yield _Trial(finding, {key: new for cast in casts for key, new in cast.items()})


def _shapes_near(shape: tuple[int, ...], others: Sequence[tuple[int, ...]]) -> Iterator[Any]:
    yield from others
    yield from [(*shape, 1), (1, *shape), shape[:-1] or (1,)]
    sizes = dict.fromkeys([*itertools.chain(*others), 1])
    for size, axis in itertools.product(sizes, range(len(shape))):
        yield (*shape[:axis], size, *shape[axis + 1 :])


def _other_shapes(operands: Sequence[_Operand], unknown: Collection[int]) -> Iterator[_Trial]:
    def shown(shape: Sequence[int]) -> str:
        return show_shape([None if size in unknown else size for size in shape])

    largest = max((operand.data.numel() for operand in operands), default=0)
    for operand in reversed(operands):
        shape = tuple(operand.data.shape)
        others = [tuple(other.data.shape) for other in operands if other is not operand]
        for near in dict.fromkeys(_shapes_near(shape, others)):
            keeps_rows = isinstance(operand.value, Tensor) or near[:1] == shape[:1]
            if near != shape and keeps_rows and 0 < math.prod(near) <= 4 * largest:
                finding = ShapeError(
                    f"cannot take {operand.label} as {shown(shape)}",
                    fix=f"make the shapes fit: it would run with {operand.label} as {shown(near)}",
                )
                # Zeros are valid indices, and ones valid sizes.
                yield _Trial(finding, operand.replaced(operand.data.new_zeros(near)))
                yield _Trial(finding, operand.replaced(operand.data.new_ones(near)))


def _other_attributes(definition: AnyOp, attrs: Mapping[str, Any]) -> Iterator[_Trial]:
    for name, value in attrs.items():
        attribute = definition.attributes[name]
        if attribute.item is int and value != attribute.default and "dtype" not in name:
            nearby = [value[:-1], [*value, 1]] if attribute.many else [1, 0, -1]
            for near in (near for near in nearby if near not in (value, [])):
                finding = ArgumentError(
                    f"cannot take `{name}` = {value} with these inputs",
                    fix=f"change `{name}`, or the inputs: it would run with `{name}` = {near}",
                )
                yield _Trial(finding, attrs={name: near})


def find_cause(
    definition: AnyOp,
    given: Sequence[Any],
    attrs: Mapping[str, Any],
    attempt: Callable[[list[Any], dict[str, Any]], object],
    unknown: Collection[int] = (),
) -> RefluidError | None:
    """`attempt` runs the kernel. The sizes in `unknown` stand for ones that are not known yet."""
    if definition.in_place or definition.effect or "op" in definition.context:
        return None
    operands = _operands(definition, given)
    elements = sum(operand.data.numel() for operand in operands if not operand.data.is_meta)
    trials = itertools.chain(
        _other_dtypes(operands),
        _other_shapes(operands, unknown),
        _other_attributes(definition, attrs),
    )
    count = min(_MOST_TRIALS, 4 + _MOST_ELEMENTS // (elements + 1))

    def changed(value: Any, changes: Mapping[int, Any]) -> Any:
        if isinstance(value, list) and type(value) is list:
            return [changed(item, changes) for item in value]
        return changes.get(id(value), value)

    for trial in itertools.islice(trials, count):
        try:
            with torch.no_grad():
                attempt(changed(list(given), trial.inputs), {**attrs, **trial.attrs})
        except Exception:  # So this change is not the cure.
            continue
        return trial.finding
    return None
