"""Compiled batch normalization with its shortcut and relu: two passes over memory each way.

An image is rows of channels. Several rows are taken as one, so that few channels still fill vectors.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from refluid.ops._compiled import Array, array, compiled, part_count, threaded

_WIDTH = 256
_BLOCK = 64  # Rows that are summed in float32 before the sum moves to float64.
_ZERO = np.float32(0)


@compiled
def _sum_moments(x: Array, pivot: Array, sums: Array) -> None:
    rows, width = x.shape
    first, second = np.empty(width, np.float32), np.empty(width, np.float32)
    for start in range(0, rows, _BLOCK):
        first[:] = 0
        second[:] = 0
        for row in range(start, min(start + _BLOCK, rows)):
            for j in range(width):
                offset = x[row, j] - pivot[j]
                first[j] += offset
                second[j] += offset * offset
        for j in range(width):
            sums[0, j] += first[j]
            sums[1, j] += second[j]


@compiled
def _channel_total(sums: Array, kind: int, channel: int, channels: int) -> float:
    total = 0.0
    for part in range(len(sums)):
        for j in range(channel, sums.shape[2], channels):
            total += sums[part, kind, j]
    return total


@compiled
def _settle(
    sums: Array,
    count: int,
    scale: Array,
    bias: Array,
    epsilon: float,
    rate: float,
    running: Array,
    terms: Array,
) -> None:
    """Turn `terms` from the pivot into (mean, gain, bias, 1 / deviation), and move the running statistics."""
    channels = len(scale)
    for c in range(channels):
        shift = _channel_total(sums, 0, c, channels) / count
        variance = _channel_total(sums, 1, c, channels) / count - shift * shift
        variance = 0.0 if variance < 0 else variance
        mean, inverse = terms[0, c] + shift, 1 / np.sqrt(variance + epsilon)
        running[0, c] += rate * (mean - running[0, c])
        running[1, c] += rate * (variance - running[1, c])
        for j in range(c, terms.shape[1], channels):
            terms[0, j], terms[1, j], terms[2, j], terms[3, j] = (
                mean,
                scale[c] * inverse,
                bias[c],
                inverse,
            )


@compiled
def _normalize(x: Array, z: Array, terms: Array, floor: float, y: Array) -> None:
    mean, gain, bias, least = terms[0], terms[1], terms[2], np.float32(floor)
    for row in range(len(x) - 1, -1, -1):  # Backwards: the rows read last are still in the cache.
        if len(z):
            for j in range(x.shape[1]):
                value = (x[row, j] - mean[j]) * gain[j] + bias[j] + z[row, j]
                y[row, j] = least if value < least else value
        else:
            for j in range(x.shape[1]):
                value = (x[row, j] - mean[j]) * gain[j] + bias[j]
                y[row, j] = least if value < least else value


@threaded
def _forward(
    parts: int, x: Array, z: Array, scale: Array, bias: Array, epsilon: float, rate: float,
    floor: float, running: Array, terms: Array, sums: Array, y: Array,
) -> None:  # fmt: skip
    rows = len(x)
    for part in numba.prange(parts):
        _sum_moments(x[rows * part // parts : rows * (part + 1) // parts], terms[0], sums[part])
    _settle(sums, x.size // len(scale), scale, bias, epsilon, rate, running, terms)
    for part in numba.prange(parts):
        start, end = rows * part // parts, rows * (part + 1) // parts
        _normalize(x[start:end], z[start:end], terms, floor, y[start:end])


@compiled
def _sum_gradients(
    dy: Array, x: Array, y: Array, terms: Array, floor: float, dz: Array, sums: Array
) -> None:
    """With a shortcut and a relu, the gradient that the relu lets through is also kept, in `dz`."""
    rows, width = x.shape
    mean, gain, bias, least = terms[0], terms[1], terms[2], np.float32(floor)
    first, second = np.empty(width, np.float32), np.empty(width, np.float32)
    for start in range(0, rows, _BLOCK):
        first[:] = 0
        second[:] = 0
        for row in range(start, min(start + _BLOCK, rows)):
            if len(dz):
                for j in range(width):
                    given = dy[row, j]
                    dz[row, j] = given if y[row, j] > 0 else _ZERO
                for j in range(width):
                    first[j] += dz[row, j]
                    second[j] += dz[row, j] * (x[row, j] - mean[j])
            else:
                for j in range(width):
                    given, centred = dy[row, j], x[row, j] - mean[j]
                    passed = _ZERO if centred * gain[j] + bias[j] <= least else given
                    first[j] += passed
                    second[j] += passed * centred
        for j in range(width):
            sums[0, j] += first[j]
            sums[1, j] += second[j]


@compiled
def _settle_gradients(
    sums: Array, count: int, terms: Array, d_affine: Array, slopes: Array
) -> None:
    channels = d_affine.shape[1]
    for c in range(channels):
        d_bias, d_scale = (
            _channel_total(sums, 0, c, channels),
            _channel_total(sums, 1, c, channels) * terms[3, c],
        )
        d_affine[0, c], d_affine[1, c] = d_scale, d_bias
        for j in range(c, terms.shape[1], channels):
            slopes[0, j], slopes[1, j] = d_bias / count, d_scale * terms[3, c] / count


@compiled
def _input_gradient(
    dy: Array, x: Array, terms: Array, slopes: Array, floor: float, dx: Array
) -> None:
    mean, gain, bias, least = terms[0], terms[1], terms[2], np.float32(floor)
    level, tilt = slopes[0], slopes[1]
    for row in range(len(x) - 1, -1, -1):
        for j in range(x.shape[1]):
            given, centred = dy[row, j], x[row, j] - mean[j]
            passed = _ZERO if centred * gain[j] + bias[j] <= least else given
            dx[row, j] = (passed - level[j] - centred * tilt[j]) * gain[j]


@threaded
def _backward(
    parts: int, dy: Array, x: Array, y: Array, terms: Array, floor: float, sums: Array,
    slopes: Array, d_affine: Array, dz: Array, dx: Array,
) -> None:  # fmt: skip
    rows = len(x)
    for part in numba.prange(parts):
        start, end = rows * part // parts, rows * (part + 1) // parts
        _sum_gradients(
            dy[start:end], x[start:end], y[start:end], terms, floor, dz[start:end], sums[part]
        )
    _settle_gradients(sums, x.size // d_affine.shape[1], terms, d_affine, slopes)
    passed, still_floor = (dz, -np.inf) if len(dz) else (dy, floor)
    for part in numba.prange(parts):
        start, end = rows * part // parts, rows * (part + 1) // parts
        _input_gradient(passed[start:end], x[start:end], terms, slopes, still_floor, dx[start:end])


def _rows(image: Tensor | None, width: int) -> Array:
    if image is None:
        return np.empty((0, width), np.float32)
    return array(image.permute(0, 2, 3, 1)).reshape(-1, width)


def _blank(like: Tensor) -> Tensor:
    return torch.empty_like(like, memory_format=torch.channels_last)


class Normalize(torch.autograd.Function):
    """Also moves `running`, the mean and the variance as two rows, towards the batch's."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, scale: Tensor, bias: Tensor, z: Tensor | None, running: Array,
        rate: float, epsilon: float, relu: bool,
    ) -> Tensor:  # fmt: skip
        width = channels = x.shape[1]
        while width < _WIDTH and x.numel() % (2 * width) == 0:
            width *= 2
        rows = _rows(x, width)
        ctx.parts, ctx.floor = part_count(8 * rows.size, len(rows)), 0.0 if relu else -np.inf
        ctx.terms = terms = np.empty((4, width), np.float32)
        terms[0].reshape(-1, channels)[:] = rows[
            0, :channels
        ]  # Near the mean, so squares stay small.
        y, sums = _blank(x), np.zeros((ctx.parts, 2, width))
        affine = array(scale), array(bias)
        _forward(
            ctx.parts,
            rows,
            _rows(z, width),
            *affine,
            epsilon,
            rate,
            ctx.floor,
            running,
            terms,
            sums,
            _rows(y, width),
        )
        ctx.save_for_backward(x, y if relu and z is not None else None)
        ctx.has_shortcut = z is not None
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (x, y), (dy,), width = ctx.saved_tensors, gradients, ctx.terms.shape[1]
        dx, dz = _blank(x), None if y is None else _blank(x)
        d_affine = torch.empty(2, x.shape[1])
        scratch = np.zeros((ctx.parts, 2, width)), np.empty((2, width), np.float32)
        given = (_rows(image, width) for image in (dy, x, y))
        _backward(
            ctx.parts,
            *given,
            ctx.terms,
            ctx.floor,
            *scratch,
            d_affine.numpy(),
            _rows(dz, width),
            _rows(dx, width),
        )
        if ctx.has_shortcut and dz is None:
            dz = dy
        return dx, d_affine[0], d_affine[1], dz, None, None, None, None
