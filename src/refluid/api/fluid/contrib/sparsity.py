"""`paddle.fluid.contrib.sparsity`: masks of n zeros in every m weights, for NumPy's arrays."""

import enum
import functools
import itertools
import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from refluid.errors import ArgumentError

__all__ = [
    "CheckMethod",
    "MaskAlgo",
    "calculate_density",
    "check_mask_1d",
    "check_mask_2d",
    "check_sparsity",
    "create_mask",
    "get_mask_1d",
    "get_mask_2d_best",
    "get_mask_2d_greedy",
]

Array: TypeAlias = NDArray[Any]

_LARGEST_SEARCH = 4  # The side up to which all patterns of a block are tried.


class MaskAlgo(enum.Enum):
    """The function that `create_mask` uses."""

    MASK_1D = "get_mask_1d"
    MASK_2D_GREEDY = "get_mask_2d_greedy"
    MASK_2D_BEST = "get_mask_2d_best"


class CheckMethod(enum.Enum):
    """The function that `check_sparsity` uses."""

    CHECK_1D = "check_mask_1d"
    CHECK_2D = "check_mask_2d"

    @staticmethod
    def get_checking_method(mask_algo: MaskAlgo) -> "CheckMethod":
        """The check that the masks of an algorithm pass."""
        return CheckMethod.CHECK_1D if mask_algo is MaskAlgo.MASK_1D else CheckMethod.CHECK_2D


def _blocks(mat: Array, height: int, width: int) -> Array:
    """The sizes of the values, padded with zeros, as [down, across, height, width]."""
    rows, columns = np.atleast_2d(mat).shape
    padded = np.pad(np.abs(np.atleast_2d(mat)), [(0, -rows % height), (0, -columns % width)])
    return padded.reshape(-1, height, padded.shape[1] // width, width).swapaxes(1, 2)


def _joined(blocks: Array, like: Array) -> Array:
    down, _, height, _ = blocks.shape
    return blocks.swapaxes(1, 2).reshape(down * height, -1)[: like.shape[0], : like.shape[1]]


def calculate_density(x: Array) -> float:
    """The share of the values that are not zero."""
    return int(np.count_nonzero(x)) / x.size


def check_mask_1d(mat: Array, n: int, m: int) -> bool:
    """Whether each run of m values in a row holds at least n zeros."""
    return bool((np.count_nonzero(_blocks(mat, 1, m), -1) <= m - n).all())


def check_mask_2d(mat: Array, n: int, m: int) -> bool:
    """Whether in each block of m x m all rows or, as on Paddle, all columns hold n zeros."""
    blocks = _blocks(mat, m, m)
    rows, columns = ((np.count_nonzero(blocks, axis) <= m - n).all(-1) for axis in (-1, -2))
    return bool((rows | columns).all())


def get_mask_1d(mat: Array, n: int, m: int) -> Array:
    """0 at the n smallest of each run of m values in a row, and 1 elsewhere."""
    ranks = _blocks(mat, 1, m).argsort(-1, kind="stable").argsort(-1)
    return _joined(ranks >= n, mat).astype(mat.dtype)


def get_mask_2d_greedy(mat: Array, n: int, m: int) -> Array:
    """In each block of m x m, 1 at the largest values, while their row and column have under n."""
    blocks = _blocks(mat, m, m)
    flat = blocks.reshape(-1, m * m)
    mask, each = np.zeros([len(flat), m, m]), np.arange(len(flat))
    for position in flat.argsort(-1, kind="stable").T[::-1]:
        row, column = divmod(position, m)
        has_room = (mask[each, row].sum(-1) < n) & (mask[each, :, column].sum(-1) < n)
        mask[each, row, column] = has_room
    return _joined(mask.reshape(blocks.shape), mat)


@functools.cache
def _patterns(n: int, m: int) -> Array:
    if m > _LARGEST_SEARCH:
        raise ArgumentError(
            f"blocks of {m} x {m} have too many patterns", fix="use get_mask_2d_greedy"
        )
    rows = [row for row in itertools.product((0.0, 1.0), repeat=m) if sum(row) == n]
    every = np.array(list(itertools.product(rows, repeat=m)))
    return every[(every.sum(1) == n).all(-1)]  # type: ignore[no-any-return]


def get_mask_2d_best(mat: Array, n: int, m: int) -> Array:
    """In each block of m x m, the n ones in each row and column that keep the largest sum of sizes."""
    patterns = _patterns(n, m)
    return _joined(
        patterns[np.einsum("daij,pij->dap", _blocks(mat, m, m), patterns).argmax(-1)], mat
    )


def _as_matrix(tensor: Array) -> Array:
    """A filter's row is all but its first axis. Otherwise a row is the last axis."""
    columns = math.prod(tensor.shape[1:]) if tensor.ndim == 4 else tensor.shape[-1]
    return tensor.astype(float).reshape(-1, columns)


def create_mask(
    tensor: Array, func_name: MaskAlgo = MaskAlgo.MASK_1D, n: int = 2, m: int = 4
) -> Array:
    """A mask with the shape and the type of a weight of up to four axes."""
    mask: Array = globals()[func_name.value](_as_matrix(tensor), n, m)
    return mask.reshape(tensor.shape).astype(tensor.dtype)


def check_sparsity(
    tensor: Array, func_name: CheckMethod = CheckMethod.CHECK_1D, n: int = 2, m: int = 4
) -> bool:
    """Whether a weight of up to four axes has the pattern."""
    return bool(globals()[func_name.value](_as_matrix(tensor), n, m))
