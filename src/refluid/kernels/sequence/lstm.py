"""The LSTM with peepholes, sigmoid gates and tanh, with its loop over time compiled."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from refluid.kernels.compiler.decorators import Array, array, needs_gradient
from refluid.kernels.compiler.lanes import LANES, load, sigmoid, store, tanh
from refluid.kernels.compiler.threads import threaded
from refluid.kernels.sequence.schedule import Schedule, schedule
from refluid.kernels.sequence.step_product import packed, product
from refluid.ops.math.products import matrix_product
from refluid.ops.support import Function
from refluid.values import Ragged


@threaded
def _forward(
    part: int, parts: int, bounds: Array, starts: Array, lengths: Array, direction: int,
    x: Array, panels: Array, bias: Array, h: Array, c: Array, sums: Array,
    hidden: Array, cell: Array, gates: Array, h_before: Array, c_before: Array,
) -> None:  # fmt: skip
    """`bias` has seven rows. The last three arrays are for the backward pass, or else are empty."""
    size = hidden.shape[1]
    first, stop = bounds[part], bounds[part + 1]
    for time in range(lengths[first]):
        while lengths[stop - 1] <= time:
            stop -= 1
        product(sums, h, panels, first, stop)
        for slot in range(first, stop):
            row = starts[slot] + direction * time
            for j in range(0, size, LANES):
                n, j1, j2, j3 = size - j, j + size, j + 2 * size, j + 3 * size
                old = load(c, slot, j, n)
                new = load(x, row, j, n) + load(sums, slot, j, n) + load(bias, 0, j, n)
                admit = load(x, row, j1, n) + load(sums, slot, j1, n) + load(bias, 1, j, n)
                keep = load(x, row, j2, n) + load(sums, slot, j2, n) + load(bias, 2, j, n)
                show = load(x, row, j3, n) + load(sums, slot, j3, n) + load(bias, 3, j, n)
                new = tanh(new)
                admit = sigmoid(admit + old * load(bias, 4, j, n))
                keep = sigmoid(keep + old * load(bias, 5, j, n))
                state = new * admit + old * keep
                show = sigmoid(show + state * load(bias, 6, j, n))
                if gates.shape[0]:
                    store(gates, row, j, n, new)
                    store(gates, row, j1, n, admit)
                    store(gates, row, j2, n, keep)
                    store(gates, row, j3, n, show)
                    store(h_before, row, j, n, load(h, slot, j, n))
                    store(c_before, row, j, n, old)
                output = show * tanh(state)
                store(c, slot, j, n, state)
                store(cell, row, j, n, state)
                store(h, slot, j, n, output)
                store(hidden, row, j, n, output)


@threaded
def _backward(
    part: int, parts: int, bounds: Array, starts: Array, lengths: Array, direction: int,
    d_hidden: Array, d_cell: Array, panels: Array, bias: Array, gates: Array, c_before: Array,
    d_h: Array, d_c: Array, d_sums: Array, d_x: Array, d_bias: Array,
) -> None:  # fmt: skip
    """`d_cell` may be empty. Each part adds to its own seven rows of `d_bias`."""
    size = c_before.shape[1]
    first, stop, own = bounds[part], bounds[part], 7 * part
    for time in range(lengths[first] - 1, -1, -1):
        while stop < bounds[part + 1] and lengths[stop] > time:
            stop += 1
        for slot in range(first, stop):
            row = starts[slot] + direction * time
            for j in range(0, size, LANES):
                n, old = size - j, load(c_before, row, j, size - j)
                new, admit = load(gates, row, j, n), load(gates, row, j + size, n)
                keep, show = (
                    load(gates, row, j + 2 * size, n),
                    load(gates, row, j + 3 * size, n),
                )
                state = new * admit + old * keep
                squashed = tanh(state)
                d_output = load(d_hidden, row, j, n) + load(d_h, slot, j, n)
                d_show = d_output * squashed * show * (1 - show)
                d_state = d_output * show * (1 - squashed * squashed) + load(d_c, slot, j, n)
                d_state = d_state + d_show * load(bias, 6, j, n)
                if d_cell.shape[0]:
                    d_state = d_state + load(d_cell, row, j, n)
                d_new = d_state * admit * (1 - new * new)
                d_admit = d_state * new * admit * (1 - admit)
                d_keep = d_state * old * keep * (1 - keep)
                peeped = d_admit * load(bias, 4, j, n) + d_keep * load(bias, 5, j, n)
                store(d_c, slot, j, n, d_state * keep + peeped)
                terms = (
                    d_new,
                    d_admit,
                    d_keep,
                    d_show,
                    d_admit * old,
                    d_keep * old,
                    d_show * state,
                )
                for k in range(4):
                    store(d_sums, slot, j + k * size, n, terms[k])
                    store(d_x, row, j + k * size, n, terms[k])
                for k in range(7):
                    store(d_bias, own + k, j, n, load(d_bias, own + k, j, n) + terms[k])
        product(d_h, d_sums, panels, first, stop)


def _run(
    plan: Schedule, x: Tensor, weight: Tensor, bias: Tensor, *first: Tensor | None, saved_rows: int
) -> list[Tensor]:
    size = len(weight)
    shapes = [(len(x), size)] * 2 + [(saved_rows, 4 * size)] + [(saved_rows, size)] * 2
    results = [x.new_empty(shape) for shape in shapes]
    states = [plan.to_slots(state, size) for state in first]
    inputs = array(x), packed(weight), array(bias)
    _forward(*plan.loop, *inputs, *states, plan.zeros(4 * size), *map(array, results))
    return results


class _Differentiable(Function):
    @staticmethod
    def forward(
        ctx: Any, plan: Schedule, x: Tensor, weight: Tensor, bias: Tensor, *first: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        hidden, cell, *saved = _run(plan, x, weight, bias, *first, saved_rows=len(x))
        ctx.plan = plan
        ctx.save_for_backward(weight, bias, *saved)
        ctx.set_materialize_grads(False)
        return hidden, cell

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_hidden: Tensor | None, d_cell: Tensor | None) -> Any:
        plan, (weight, bias, gates, h_before, c_before) = ctx.plan, ctx.saved_tensors
        size = len(weight)
        d_hidden = torch.zeros_like(h_before) if d_hidden is None else d_hidden
        d_cell = h_before[:0] if d_cell is None else d_cell
        d_states = plan.zeros(size), plan.zeros(size)
        d_x, d_bias = torch.empty_like(gates), bias.new_zeros(7 * plan.parts, size)
        _backward(
            *plan.loop,
            *(array(d_hidden), array(d_cell), packed(weight.T), array(bias)),
            *(array(gates), array(c_before), *d_states, plan.zeros(4 * size)),
            *(array(d_x), array(d_bias)),
        )
        d_weight = matrix_product(h_before.T, d_x) if ctx.needs_input_grad[2] else None
        d_first = [
            plan.from_slots(d_state, size) if wanted else None
            for d_state, wanted in zip(d_states, ctx.needs_input_grad[4:], strict=True)
        ]
        return None, d_x, d_weight, d_bias.view(-1, 7, size).sum(0), *d_first


def lstm(
    x: Ragged, weight: Tensor, bias: Tensor, h0: Tensor | None, c0: Tensor | None, reverse: bool
) -> tuple[Tensor, Tensor]:
    """Each row's hidden and cell state. `bias` is [7, units]; the caller has checked all shapes."""
    plan, inputs = schedule(x.lod, reverse, weight.numel()), (x.data, weight, bias, h0, c0)
    if needs_gradient(*inputs):
        hidden, cell = _Differentiable.apply(plan, *inputs)
    else:
        hidden, cell, *_ = _run(plan, *inputs, saved_rows=0)
    return hidden, cell
