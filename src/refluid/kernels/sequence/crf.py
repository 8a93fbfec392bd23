"""A linear-chain CRF's cost, its gradient and its best path, compiled.

The cost works on probabilities, not their logarithms, so a step is a product with no exp() in it.
They are float64, and scaled to sum to one at every step.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from refluid.kernels.autograd import Function
from refluid.kernels.compiler.decorators import compiled, exact
from refluid.kernels.compiler.lanes import LANES, load, maximum, store
from refluid.kernels.tensors import (
    Array,
    array,
    host_offsets,
)
from refluid.values import LoD


@compiled
def _forward(offsets: Array, odds: Array, moves: Array, alpha: Array, scales: Array) -> None:
    """alpha[row]: how likely each tag is, given the sequence so far. It starts as zeros."""
    tags = odds.shape[1]
    for sequence in range(len(offsets) - 1):
        for row in range(offsets[sequence], offsets[sequence + 1]):
            if row == offsets[sequence]:
                for j in range(tags):
                    alpha[row, j] = 1.0
            else:
                for i in range(tags):
                    before = alpha[row - 1, i]
                    for j in range(tags):
                        alpha[row, j] += before * moves[i, j]
            total = 0.0
            for j in range(tags):
                alpha[row, j] *= odds[row, j]
                total += alpha[row, j]
            for j in range(tags):
                alpha[row, j] /= total
            scales[row] = math.log(total)


@compiled
def _backward(
    offsets: Array,
    odds: Array,
    moves: Array,
    alpha: Array,
    scales: Array,
    beta: Array,
    ahead: Array,
) -> None:
    """alpha * beta is how likely each tag is, and alpha[row, i] * moves * ahead[row, j] each step.

    `beta` starts as ones and `ahead` as zeros, which is right for a sequence's last row.
    """
    tags = odds.shape[1]
    for sequence in range(len(offsets) - 1):
        for row in range(offsets[sequence + 1] - 2, offsets[sequence] - 1, -1):
            scale = math.exp(-scales[row + 1])
            for j in range(tags):
                ahead[row, j] = odds[row + 1, j] * beta[row + 1, j] * scale
            for i in range(tags):
                total = 0.0
                for j in range(tags):
                    total += moves[i, j] * ahead[row, j]
                beta[row, i] = total


class _Normalizer(Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, moves: Tensor, lod: LoD) -> Tensor:
        owner = lod.segment_ids(scores.device)
        peaks, steepest = scores.amax(1).double(), moves.max().double()
        odds, moves = (scores - peaks[:, None]).exp_(), (moves.double() - steepest).exp_()
        alpha, scales = torch.zeros_like(odds), torch.empty_like(peaks)
        _forward(host_offsets(lod), *map(array, (odds, moves, alpha, scales)))
        ctx.lod = lod
        ctx.save_for_backward(odds, moves, alpha, scales)
        terms = scales + peaks + steepest * (lod.positions(owner.device) > 0)
        return terms.new_zeros(lod.num_sequences).index_add_(0, owner, terms).float()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> Any:
        _, moves, alpha, _ = saved = ctx.saved_tensors
        beta, ahead = torch.ones_like(alpha), torch.zeros_like(alpha)
        _backward(host_offsets(ctx.lod), *map(array, (*saved, beta, ahead)))
        weighed = alpha * gradient[ctx.lod.segment_ids(alpha.device), None]
        return (weighed * beta).float(), (weighed.T @ ahead * moves).float(), None


def normalizer(scores: Tensor, moves: Tensor, lod: LoD) -> Tensor:
    """For each sequence, log of the sum over all paths of exp(the path's score)."""
    result: Tensor = _Normalizer.apply(scores, moves, lod)
    return result


@exact
def _decode(offsets: Array, x: Array, transition: Array, best: Array, path: Array) -> None:
    tags = x.shape[1]
    for sequence in range(len(offsets) - 1):
        start, stop = offsets[sequence], offsets[sequence + 1]
        for row in range(start, stop):
            for j in range(0, tags, LANES):
                n = tags - j
                if row == start:
                    score = load(transition, 0, j, n)
                else:
                    score = best[row - 1, 0] + load(transition, 2, j, n)
                    for i in range(1, tags):
                        score = maximum(best[row - 1, i] + load(transition, 2 + i, j, n), score)
                store(best, row, j, n, score + load(x, row, j, n))
        for row in range(stop - 1, start - 1, -1):
            peak, path[row] = -math.inf, 0
            for i in range(tags):
                move = transition[1, i] if row == stop - 1 else transition[2 + i, path[row + 1]]
                if best[row, i] + move > peak:
                    peak, path[row] = best[row, i] + move, i


def best_path(x: Tensor, transition: Tensor, lod: LoD) -> Tensor:
    best, path = np.empty(x.shape, np.float32), np.empty(len(x), np.int64)
    _decode(host_offsets(lod), array(x), array(transition), best, path)
    return torch.from_numpy(path)
