"""Asking an operator's shape rule what it would make of other inputs than the declared ones."""

from collections.abc import Mapping

from refluid.ir.attributes import complete
from refluid.ir.inference import infer
from refluid.ir.operator import Operator
from refluid.ir.spec import Spec
from refluid.ir.table import SlotSpecs


def result_specs(op: Operator, specs: Mapping[str, Spec | None]) -> dict[str, Spec]:
    """The Spec of each result by name, given each input's. Raises if the rule refuses them."""
    definition = op.definition
    inputs: list[SlotSpecs] = []
    for slot in definition.inputs:
        given = [spec for name in op.input(slot.name) if (spec := specs.get(name)) is not None]
        inputs.append(given if slot.many else next(iter(given), None))
    inferred = infer(definition, inputs, complete(definition, op.attrs))
    return {
        name: spec
        for slot, found in zip(definition.results, inferred, strict=True)
        for name, spec in zip(op.output(slot.name), found, strict=False)
    }
