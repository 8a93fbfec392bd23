"""The shape rule of a rare operator: run its kernel on tensors that have shapes and no data."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from refluid.errors import RefluidError
from refluid.ir import AnyOp, Spec
from refluid.ir.inference import UnexplainedShapes
from refluid.ir.table import SlotSpecs
from refluid.ops.context import Run
from refluid.ops.support import spec_of, torch_dtype

_META = torch.device("meta")
# Two stand-ins for every unknown size, each with many divisors. A result's size that differs
# between them is unknown too.
_STAND_INS = (1680, 5040)


def _empties(definition: AnyOp, inputs: Sequence[SlotSpecs], unknown: int) -> list[Any]:
    def empty(spec: SlotSpecs) -> Any:
        if not isinstance(spec, Spec):
            return None if spec is None else [empty(item) for item in spec]
        shape = [unknown if size is None else size for size in spec.shape]
        return torch.empty(shape, dtype=torch_dtype(spec.dtype), device=_META)

    return [
        empty(spec) for slot, spec in zip(definition.inputs, inputs, strict=True) if slot.accepts
    ]


def _results(definition: AnyOp, given: list[Any], attrs: dict[str, Any]) -> list[list[Spec]]:
    context = {"run": Run(_META)} if "run" in definition.context else {}
    result = definition.kernel(*given, **attrs, **context)
    slots = result if len(definition.results) > 1 else [result]
    return [
        [spec_of(value) or Spec() for value in (values if output.many else [values])]
        for output, values in zip(definition.results, slots, strict=True)
    ]


def _common(one: Spec, other: Spec) -> Spec:
    return one.with_shape(
        a if a == b else None for a, b in zip(one.shape, other.shape, strict=False)
    )


def probing_rule(definition: AnyOp) -> Callable[..., Any]:
    def rule(*inputs: SlotSpecs, **attrs: Any) -> Any:
        specs = [
            spec for slot in inputs for spec in ([slot] if isinstance(slot, Spec) else slot or ())
        ]
        sizes = {size for spec in specs for size in spec.shape}
        # If no stand-in fits, an unknown size may have to equal one of the known ones.
        trials = [_STAND_INS, *((size, size) for size in sorted(filter(None, sizes)))]
        failures: list[Exception] = []
        for trial in trials if None in sizes else [(0, 0)]:
            try:
                runs = [
                    _results(definition, _empties(definition, inputs, size), attrs)
                    for size in set(trial)
                ]
            except (RefluidError, RuntimeError, IndexError, ValueError) as error:
                failures.append(error)
                continue
            slots = [list(map(_common, a, b)) for a, b in zip(runs[0], runs[-1], strict=True)]
            return slots if len(slots) > 1 else slots[0]
        if isinstance(failures[0], RefluidError):
            raise failures[0]
        unexplained = UnexplainedShapes(attrs)
        reason = str(failures[0]).partition("\n")[0].replace(str(_STAND_INS[0]), "-1")
        unexplained.details.append(f"because: {reason:.200}")
        raise unexplained

    return rule
