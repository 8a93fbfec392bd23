"""FLAGS_check_nan_inf: stop at the first operator, or derivative, that gives a NaN or an infinity."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from refluid.errors import NotFiniteError, Source, listing, user_source
from refluid.ir import AnyOp, Operator
from refluid.ir.dataflow import reads, writes
from refluid.ir.table import Input
from refluid.kernels.torch_internals import sparse_parts
from refluid.ops.autodiff import backward
from refluid.ops.context import Run
from refluid.ops.invoke import Bound
from refluid.runtime.steps import Step, blamed
from refluid.values import Ragged, SelectedRows, dense
from refluid.values.kinds import stored

_WHY = "FLAGS_check_nan_inf is set, so the run stops here"


def flaw_of(value: object) -> str | None:
    """What is wrong with a value that is not finite: "NaN" or "infinity"."""
    if not isinstance(value, torch.Tensor | Ragged | SelectedRows):
        return None
    data = value.data if isinstance(value, Ragged) else stored(value)
    data = sparse_parts(data)[1] if data.is_sparse else data
    if data.isfinite().all():
        return None
    return "NaN" if data.isnan().any() else "infinity"


def _is_skipped(op_type: str) -> bool:
    """Whether the user has exempted this type of operator, as on Paddle."""
    return op_type in os.environ.get("PADDLE_INF_NAN_SKIP_OP", "").split(",")


def _require_finite(value: object, what: str) -> None:
    """Raise an error, for the boundary to complete, if an operator's result has a flaw."""
    if flaw := flaw_of(value):
        raise NotFiniteError(f"gives {flaw} in {what}", details=[_WHY])


def _watching_gradient(value: Any, op_type: str, what: str, source: Source | None) -> Any:
    """An input that raises if this one use of it sends back a gradient with a flaw."""
    if not (isinstance(value, torch.Tensor | Ragged) and dense(value).requires_grad):
        return value

    def check(gradient: torch.Tensor | None) -> None:
        if flaw := flaw_of(gradient):
            error = NotFiniteError(
                f"the derivative of {op_type} gives {flaw} for {what}",
                details=[*(source.describe() if source else ()), _WHY],
            )
            error.operator = op_type
            raise error

    view = dense(value).view_as(dense(value))
    view.register_hook(check)
    return value.with_data(view) if isinstance(value, Ragged) else view


def _has_derivative(definition: AnyOp, attrs: Mapping[str, Any]) -> bool:
    """Whether `_watching_gradient` applies. A view cannot pass a sparse gradient on."""
    return not (definition is backward or definition.in_place or attrs.get("is_sparse"))


def checking_call(definition: AnyOp, attrs: Mapping[str, Any], call: Bound) -> Bound:
    """The same call of a kernel, checked, for imperative mode."""
    if _is_skipped(definition.type):
        return call

    def watched(slot: Input, value: Any) -> Any:
        if slot.many:
            return [_watching_gradient(v, definition.type, slot.name, user_source()) for v in value]
        return _watching_gradient(value, definition.type, slot.name, user_source())

    def checked(run: Run, given: list[Any]) -> Sequence[Any]:
        if _has_derivative(definition, attrs) and torch.is_grad_enabled():
            given = list(map(watched, definition.inputs, given))
        results = call(run, given)
        for slot, found in zip(definition.results, results, strict=True):
            for value in found if slot.many else [found]:
                _require_finite(value, "its result")
        return results

    return checked


def checking(op: Operator, step: Step) -> Step:
    """An instrument for a Plan."""
    if op.sub_blocks or _is_skipped(op.type):  # The operators inside are checked.
        return step
    inputs, results = reads(op), writes(op)
    has_derivative = _has_derivative(op.definition, op.attrs)

    def checked(run: Run) -> None:
        given = {name: run.values.get(name) for name in inputs}
        for name in inputs if has_derivative and run.recording else ():
            run.values[name] = _watching_gradient(given[name], op.type, f"`{name}`", op.source)
        step(run)
        run.values.update({name: value for name, value in given.items() if name not in results})
        try:
            for name in results:
                _require_finite(run.values.get(name), f"`{name}`")
        except NotFiniteError as error:
            if flawed := [n for n, value in given.items() if n not in results and flaw_of(value)]:
                error.details.insert(0, f"it was there already in {listing(flawed)}")
            raise blamed(error, op, given) from None

    return checked
