"""Sparse updates as compiled loops: one pass over a table's rows, and no dense gradient.

Each loop updates `rows[i]` with the gradient `values[slots[i]]`.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from refluid.kernels.compiler.decorators import Array, array
from refluid.kernels.compiler.threads import part_count, threaded
from refluid.ops.support import check_range
from refluid.values import SelectedRows

_WORK_PER_ELEMENT = 16


@threaded
def _momentum(
    part: int,
    parts: int,
    rows: Array,
    slots: Array,
    values: Array,
    tables: tuple[Array, ...],
    settings: Array,
) -> None:
    decay, rate, mu, nesterov = settings[0], settings[1], settings[2], settings[3]
    for i in range(part * len(rows) // parts, (part + 1) * len(rows) // parts):
        grad, param, velocity = values[slots[i]], tables[0][rows[i]], tables[1][rows[i]]
        for j in range(len(grad)):
            slope = grad[j] + decay * param[j]
            speed = mu * velocity[j] + slope
            velocity[j] = speed
            param[j] -= rate * (slope + mu * speed if nesterov else speed)


@threaded
def _adagrad(
    part: int,
    parts: int,
    rows: Array,
    slots: Array,
    values: Array,
    tables: tuple[Array, ...],
    settings: Array,
) -> None:
    decay, rate, epsilon = settings[0], settings[1], settings[2]
    for i in range(part * len(rows) // parts, (part + 1) * len(rows) // parts):
        grad, param, moment = values[slots[i]], tables[0][rows[i]], tables[1][rows[i]]
        for j in range(len(grad)):
            slope = grad[j] + decay * param[j]
            total = moment[j] + slope * slope
            moment[j] = total
            param[j] -= rate * slope / (np.sqrt(total) + epsilon)


@threaded
def _adam(
    part: int,
    parts: int,
    rows: Array,
    slots: Array,
    values: Array,
    tables: tuple[Array, ...],
    settings: Array,
) -> None:
    decay, rate, epsilon, beta1, beta2 = (
        settings[0],
        settings[1],
        settings[2],
        settings[3],
        settings[4],
    )
    one = np.float32(1)
    kept = one - settings[5]
    for i in range(part * len(rows) // parts, (part + 1) * len(rows) // parts):
        grad, param = values[slots[i]], tables[0][rows[i]]
        moment1, moment2 = tables[1][rows[i]], tables[2][rows[i]]
        for j in range(len(grad)):
            slope = grad[j] + decay * param[j]
            mean = beta1 * moment1[j] + (one - beta1) * slope
            square = beta2 * moment2[j] + (one - beta2) * slope * slope
            moment1[j], moment2[j] = mean, square
            param[j] = kept * param[j] - rate * mean / (np.sqrt(square) + epsilon)


_LOOPS = {"momentum": _momentum, "adagrad": _adagrad, "adam": _adam}


def update_rows(
    loop: str,
    tables: Sequence[Tensor],
    grad: SelectedRows,
    every_row: bool,
    settings: Sequence[float],
) -> None:
    """`tables` are contiguous: the parameter, and then its state."""
    grad = grad.merged()
    check_range(grad.rows, grad.height, "grad", f"the table has {grad.height} rows")
    rows, values = array(grad.rows.long()), grad.values.flatten(1)
    slots = np.arange(len(rows))
    if every_row:  # Those without a gradient share a last one of zeros.
        values = torch.cat([values, values.new_zeros(1, values.shape[1])])
        given, rows, slots = rows, np.arange(grad.height), np.full(grad.height, len(rows))
        slots[given] = np.arange(len(given))
    parts = part_count(len(rows) * values.shape[1] * _WORK_PER_ELEMENT, len(rows))
    arrays = tuple(array(table.flatten(1)) for table in tables)
    _LOOPS[loop](parts, rows, slots, array(values), arrays, np.array(settings, np.float32))
