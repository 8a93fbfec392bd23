"""Sparse updates as compiled loops: one pass over a table's rows, and no dense gradient.

Each loop updates `rows[i]` with the gradient `values[slots[i]]`.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from refluid.kernels.compiler.threads import part_count, share, threaded
from refluid.kernels.tensors import (
    Array,
    array,
)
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
    for i in range(*share(len(rows), part, parts)):
        grad, param, velocity = values[slots[i]], tables[0][rows[i]], tables[1][rows[i]]
        for j in range(len(grad)):
            gradient = grad[j] + decay * param[j]
            step = mu * velocity[j] + gradient
            velocity[j] = step
            param[j] -= rate * (gradient + mu * step if nesterov else step)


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
    for i in range(*share(len(rows), part, parts)):
        grad, param, moment = values[slots[i]], tables[0][rows[i]], tables[1][rows[i]]
        for j in range(len(grad)):
            gradient = grad[j] + decay * param[j]
            total = moment[j] + gradient * gradient
            moment[j] = total
            param[j] -= rate * gradient / (np.sqrt(total) + epsilon)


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
    decay, rate, epsilon = settings[0], settings[1], settings[2]
    beta1, beta2, one = settings[3], settings[4], np.float32(1)
    kept = one - settings[5]
    for i in range(*share(len(rows), part, parts)):
        grad, param = values[slots[i]], tables[0][rows[i]]
        moment1, moment2 = tables[1][rows[i]], tables[2][rows[i]]
        for j in range(len(grad)):
            gradient = grad[j] + decay * param[j]
            mean = beta1 * moment1[j] + (one - beta1) * gradient
            square = beta2 * moment2[j] + (one - beta2) * gradient * gradient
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
    """`tables` are the parameter and then its state. The caller has checked the rows' range."""
    grad = grad.merged()
    rows, values = array(grad.rows.long()), grad.values.flatten(1)
    slots = np.arange(len(rows))
    if every_row:  # Those without a gradient share a last one of zeros.
        values = torch.cat([values, values.new_zeros(1, values.shape[1])])
        given, rows, slots = rows, np.arange(grad.height), np.full(grad.height, len(rows))
        slots[given] = np.arange(len(given))
    parts = part_count(len(rows) * values.shape[1] * _WORK_PER_ELEMENT, len(rows))
    arrays = tuple(array(table.flatten(1)) for table in tables)
    _LOOPS[loop](parts, rows, slots, array(values), arrays, np.array(settings, np.float32))
