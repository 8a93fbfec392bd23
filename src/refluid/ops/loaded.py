"""Operators that come from saved graphs, and that no layer builds."""

import json
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from refluid.ir import Operator, Spec, lookup
from refluid.ir.attributes import complete, refuse_unknown
from refluid.ops.context import Run
from refluid.ops.define import operator
from refluid.ops.invoke import bind
from refluid.values import Ragged


@operator(outputs="~Out", unread="X", shape_rule=lambda: None)
def feed(*, col: int = 0) -> None:
    """Marks a saved model's input. The Executor takes feeds by name, and never runs this."""


@operator(outputs="~Out", unread="X", shape_rule=lambda: None)
def fetch(*, col: int = 0) -> None:
    """Marks a saved model's output."""


def _unknown(*, output_slots: Sequence[str]) -> list[Spec]:
    return [Spec() for _ in output_slots]


def grouped(keys: Sequence[str], values: Sequence[Any]) -> dict[str, list[Any]]:
    groups: dict[str, list[Any]] = {}
    for key, value in zip(keys, values, strict=True):
        groups.setdefault(key, []).append(value)
    return groups


@operator(outputs="*Out", shape_rule=_unknown, lod=None, random=True)
def with_attributes(
    values: Sequence[Tensor],
    x: Sequence[Tensor | Ragged] = (),
    *,
    inner: str,
    input_slots: Sequence[str],
    output_slots: Sequence[str],
    value_names: Sequence[str],
    fixed: str,
    run: Run,
    op: Operator,
) -> list[Any]:
    """Runs the operator `inner`, some of whose attributes are tensors, as Paddle 2.4 allows.

    The three lists say where each input, result and value belongs; `fixed` is JSON of the others.
    """
    definition, attrs, inputs = lookup(inner), json.loads(fixed), grouped(input_slots, x)
    for name, parts in grouped(value_names, values).items():
        items = [item for part in parts for item in part.reshape(-1).tolist()]
        attrs[name] = items[0] if len(items) == 1 else items
    refuse_unknown(definition, attrs, inputs)
    given = [
        inputs.get(slot.name, []) if slot.many else inputs.get(slot.name, [None])[0]
        for slot in definition.inputs
        if slot.accepts
    ]
    results = bind(definition, complete(definition, attrs), op)(run, given)
    by_slot = dict(zip((output.name for output in definition.results), results, strict=True))
    return [by_slot.get(slot) for slot in output_slots]
