"""Calling a kernel: unwrap its inputs, pass on the LoD, and give a failure its cause."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from torch import Tensor

from refluid.errors import (
    DTypeError,
    KernelError,
    LoDError,
    MissingValueError,
    OutOfMemoryError,
    ProgramError,
    RefluidError,
)
from refluid.ir import FLOATS, AnyOp, Operator
from refluid.ir.inference import UnexplainedShapes, infer
from refluid.ir.table import Input
from refluid.ops.context import Run
from refluid.ops.support import fluid_dtype, spec_of
from refluid.values import Ragged, SelectedRows, dense

# Takes one value, or a list of them, for each slot that the kernel reads; gives one for each result.
Bound: TypeAlias = Callable[[Run, list[Any]], Sequence[Any]]
_NO_MEMORY = re.compile("out of memory|can't allocate memory|not enough memory")
_ABOUT_DTYPES = re.compile("dtype|scalar type|same type|[Ii]nput type")


def _admit(slot: Input, value: Any) -> Any:
    if slot.accepts == (Ragged,) and isinstance(value, Ragged) and value.is_partial:
        raise LoDError(
            f"needs sequences, but the LoD of <{slot.parameter}> covers only "
            f"{value.lod.num_rows} of its {len(value.data)} rows",
            fix="give a LoD to every input of the concat that made it, or use lod_reset",
        )
    if isinstance(value, slot.accepts):
        return value
    if value is None:
        raise MissingValueError(
            f"needs <{slot.parameter}>, which has no value at this point",
            fix="compute it on every path that leads here, or give it a first value",
        )
    if isinstance(value, Ragged | SelectedRows) and Tensor in slot.accepts:
        return dense(value)
    if isinstance(value, Tensor) and Ragged in slot.accepts:
        raise LoDError(
            f"needs sequences, but <{slot.parameter}> has no LoD",
            fix="feed fluid.create_lod_tensor(rows, [lengths], place) instead of a bare array",
        )
    raise ProgramError(f"cannot take <{slot.parameter}>, which is a {type(value).__name__}")


def _admit_slot(slot: Input, given: Any) -> Any:
    if slot.many:
        plain = Tensor if Tensor in slot.accepts else None
        return [value if value.__class__ is plain else _admit(slot, value) for value in given]
    return None if given is None and slot.optional else _admit(slot, given)


def _with_lod(result: Any, source: Ragged) -> Any:
    if isinstance(result, list | tuple):
        return [_with_lod(item, source) for item in result]
    fits = isinstance(result, Tensor) and result.shape[:1] == source.data.shape[:1]
    return Ragged(result, source.lod) if fits else result


def bind(definition: AnyOp, attrs: Mapping[str, Any], op: Operator | None = None) -> Bound:
    """Do once all that does not depend on the values. `attrs` is complete, by Paddle's names."""
    kernel, takes_run = definition.kernel, "run" in definition.context
    keywords = {definition.attributes[name].parameter: value for name, value in attrs.items()}
    if "op" in definition.context:
        keywords["op"] = op
    slots = [slot for slot in definition.inputs if slot.accepts]
    ready = [() if slot.many or slot.accepts == (Ragged,) else slot.accepts for slot in slots]
    lods = [
        (i, out.lod_from) for i, out in enumerate(definition.results) if out.lod_from is not None
    ]
    count = len(definition.results)

    def call(run: Run, given: list[Any]) -> Sequence[Any]:
        args = [
            value if value.__class__ in kinds else _admit_slot(slot, value)
            for value, kinds, slot in zip(given, ready, slots, strict=True)
        ]
        result = kernel(*args, run=run, **keywords) if takes_run else kernel(*args, **keywords)
        results = [result] if count == 1 else list(result or ())
        for index, position in lods:
            source = given[position]
            if source.__class__ is list:
                source = source[0] if source else None
            if source.__class__ is Ragged and definition.keeps_lod(source.data.ndim, attrs):
                results[index] = _with_lod(results[index], source)
        return results

    return call


def _mixed_dtypes(definition: AnyOp, given: Sequence[Any]) -> DTypeError | None:
    """torch has refused a dtype: name the first operand that differs from the first float."""
    operands = [
        (f"<{slot.parameter}>", fluid_dtype(dense(item).dtype))
        for slot, value in zip(definition.inputs, given, strict=False)
        for item in (value if slot.many else [value])
        if isinstance(item, Tensor | Ragged)
    ]
    floats = [operand for operand in operands if operand[1] in FLOATS]
    # With two operands, an integer is no index beside other floats.
    for name, dtype in floats[1:] + (operands if len(operands) == 2 and floats else []):
        first, wanted = floats[0]
        if dtype != wanted and (dtype in FLOATS or name in ("<x>", "<y>")):
            return DTypeError(
                f"cannot take {name} as {dtype.label}, beside {first}, which is {wanted.label}",
                fix=f"make {name} {wanted.label}: declare it so, or use astype({wanted.label!r})",
            )
    return None


def diagnose(
    definition: AnyOp, attrs: Mapping[str, Any], given: Sequence[Any], error: Exception
) -> RefluidError:
    """Why a kernel failed. Its shape rule, given the real shapes, usually knows."""
    if isinstance(error, RefluidError):
        return error
    if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
        return OutOfMemoryError(
            "ran out of memory", fix="use a smaller batch or smaller inputs, or check its sizes"
        )
    specs: list[Any] = [
        [spec_of(item) for item in value] if slot.many else spec_of(value)
        for slot, value in zip(definition.inputs, given, strict=False)
    ]
    specs += [[] if slot.many else None for slot in definition.inputs[len(specs) :]]
    try:
        infer(definition, specs, attrs)
    except UnexplainedShapes:
        pass
    except RefluidError as cause:
        return cause
    except Exception:  # The rule was not written for whatever broke the kernel.
        pass
    reason = str(error).partition("\n")[0]
    if _ABOUT_DTYPES.search(reason) and (mixed := _mixed_dtypes(definition, given)):
        return mixed
    return KernelError(
        "cannot run on these inputs",
        details=[
            f"because: {reason:.200}",
            "no rule explains this: if the inputs are right, refluid has a bug",
        ],
    )
