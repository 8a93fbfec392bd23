"""`paddle.fluid.op`: one operator, run by itself on the variables of a Scope."""

from torch import Tensor

from refluid.errors import RefluidError
from refluid.ir import lookup
from refluid.ir.attributes import complete, refuse_unknown
from refluid.ops.context import Run
from refluid.ops.invoke import bind, diagnose
from refluid.values import Place, Scope

__all__ = ["Operator"]


def _names(given: object) -> list[str]:
    return [str(name) for name in (given if isinstance(given, list | tuple) else [given]) if name]


class Operator:
    """`Operator("scale", X="x", Out="y", scale=2.0)`: slots take names, and the rest are attributes."""

    def __init__(self, type: str, **arguments: object) -> None:
        self._definition = definition = lookup(type)
        self._inputs = {s.name: _names(arguments.pop(s.name, None)) for s in definition.inputs}
        self._outputs = {s.name: _names(arguments.pop(s.name, None)) for s in definition.outputs}
        refuse_unknown(definition, arguments, ())
        self._attrs = complete(definition, arguments)

    def _updated(self, scope: Scope) -> dict[str, list[str]]:
        """An optimizer works in place, so a result under another name starts as a copy of its input."""
        updated = {}
        for slot, sources in self._inputs.items():
            if targets := self._outputs.get(f"{slot}Out"):
                updated[slot] = targets
                for source, target in zip(sources, targets, strict=True):
                    if source != target:
                        scope.write(target, scope.read(source).clone())
        return updated

    def run(self, scope: Scope, place: Place) -> None:
        """Read the inputs from `scope`, and write the outputs there."""
        definition, given = self._definition, []
        names = self._inputs | (self._updated(scope) if definition.in_place else {})
        for slot in definition.inputs:
            if slot.accepts:
                values = [scope.read(name) for name in names[slot.name]]
                given.append(values if slot.many else next(iter(values), None))
        try:
            results = bind(definition, self._attrs)(Run(place.device), given)
        except (RefluidError, RuntimeError, IndexError, ValueError) as error:
            raise diagnose(definition, self._attrs, given, error) from None
        for output, result in zip(definition.results, results, strict=True):
            for name, value in zip(
                self._outputs[output.name], result if output.many else [result], strict=False
            ):
                scope.write(name, value.clone() if isinstance(value, Tensor) else value)
