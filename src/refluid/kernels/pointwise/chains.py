"""A formula as one node of autograd's graph."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from refluid.kernels.autograd import Function, needs_gradient
from refluid.kernels.pointwise.formula import Formula, Node, Primitive, evaluate, gradients
from refluid.kernels.pointwise.layout import Layout
from refluid.kernels.pointwise.loop import Routine

_GRADIENT = Node(Primitive.INPUT)  # The result's.
_remembered = functools.lru_cache(4096)


@_remembered
def _forward(formula: Formula) -> Routine:
    return Routine(formula.inputs, [formula.result])


def _compute(formula: Formula, operands: Sequence[Tensor], layout: Layout) -> Tensor:
    routine, given = _forward(formula), dict(zip(formula.inputs, operands, strict=True))
    return routine([given[node] for node in routine.inputs], layout)[0][0]


@_remembered
def _backward(formula: Formula, whole: tuple[int, ...], rows: tuple[int, ...]) -> Routine:
    """Gives the gradients of the inputs numbered in `whole`, and sums those of `rows`.

    It computes inner values again from the inputs, or starts from the result, whichever reads less.
    """
    found = gradients(formula.result, _GRADIENT)
    results, sums = ([found[formula.inputs[i]] for i in wanted] for wanted in (whole, rows))
    choices = [*formula.inputs, _GRADIENT], [*formula.inputs, formula.result, _GRADIENT]
    return min((Routine(given, results, sums) for given in choices), key=lambda r: len(r.inputs))


class _Derivative:
    """The backward pass of one call, and the tensors that it needs to have saved."""

    def __init__(
        self, formula: Formula, operands: Sequence[Tensor], wanted: Sequence[bool], layout: Layout
    ) -> None:
        self.formula, self.layout, self.shapes = formula, layout, [x.shape for x in operands]
        self.whole = tuple(i for i, x in enumerate(operands) if wanted[i] and not layout.is_row(x))
        self.rows = tuple(i for i, x in enumerate(operands) if wanted[i] and layout.is_row(x))
        self.routine = _backward(formula, self.whole, self.rows)

    def needed(self, operands: Sequence[Tensor], result: Tensor) -> list[Tensor]:
        known = dict(
            zip([*self.formula.inputs, self.formula.result], [*operands, result], strict=True)
        )
        return [known[node] for node in self.routine.inputs[:-1]]

    def __call__(self, saved: Sequence[Tensor], gradient: Tensor) -> dict[int, Tensor]:
        """The gradient of each wanted operand, by its number."""
        routine, tensors = self.routine, [*saved, gradient]
        if torch.is_grad_enabled():  # The gradient will be differentiated in its turn.
            found = evaluate(
                [*routine.results, *routine.sums], dict(zip(routine.inputs, tensors, strict=True))
            )
            return {
                i: x.sum_to_size(self.shapes[i])
                for i, x in zip(self.whole + self.rows, found, strict=True)
            }
        results, sums = routine(tensors, self.layout)
        for i, row in zip(self.rows, sums, strict=True):
            results.append(row.sum_to_size(self.shapes[i].numel()).view(self.shapes[i]))
        return dict(zip(self.whole + self.rows, results, strict=True))


class _Chain(Function):
    @staticmethod
    def forward(ctx: Any, formula: Formula, layout: Layout, *operands: Tensor) -> Tensor:
        result = _compute(formula, operands, layout)
        ctx.derivative = _Derivative(formula, operands, ctx.needs_input_grad[2:], layout)
        ctx.save_for_backward(*ctx.derivative.needed(operands, result))
        return result

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        found = ctx.derivative(ctx.saved_tensors, gradients[0])
        return None, None, *map(found.get, range(len(ctx.derivative.shapes)))


def chain(formula: Formula, operands: Sequence[Tensor], layout: Layout) -> Tensor:
    if not needs_gradient(*operands):
        return _compute(formula, operands, layout)
    result: Tensor = _Chain.apply(formula, layout, *operands)
    return result
