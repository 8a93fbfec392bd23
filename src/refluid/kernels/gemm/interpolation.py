"""The matrices of Winograd's short convolutions, which multiply polynomials through their values."""

import numpy as np

from refluid.kernels.tensors import (
    Array,
)

TILE = 4  # Results along one axis.

# Points near ±1 that are each other's inverses lose the fewest digits. The last is infinity.
_POINTS = {
    3: (0, 2 / 3, -2 / 3, 1.5, -1.5),
    4: (0, 1, -1, 0.5, -0.5, 2),
    5: (0, 1, -1, 0.5, -0.5, 2, -2),
}


def matrices(taps: int) -> tuple[Array, Array, Array]:
    """A, G and Bᵀ, for which Aᵀ[(G g) ⊙ (Bᵀ d)] is the filter g slid along the values d."""
    points = np.array(_POINTS[taps])
    others = [np.delete(points, i) for i in range(len(points))]
    scales = np.prod(points[:, None] - others, 1)[:, None]
    return (
        np.vstack([np.vander(points, TILE, True), np.eye(TILE)[-1]]),
        np.vstack([np.vander(points, taps, True) / scales, np.eye(taps)[-1]]),
        np.array([*([*np.poly(rest)[::-1], 0] for rest in others), np.poly(points)[::-1]]),
    )
