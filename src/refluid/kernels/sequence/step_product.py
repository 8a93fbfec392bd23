"""The small matrix product of one time step, called from inside a compiled loop."""

import numpy as np
from torch import Tensor

from refluid.kernels.compiler.decorators import Array, array, inner
from refluid.kernels.gemm import packed as _packed
from refluid.kernels.gemm.blocks import NO_FLOOR
from refluid.kernels.gemm.tiles import NO_EXTRAS, PANEL, multiply_panels
from refluid.ops.constants import prepared


def _as_panels(weight: Tensor) -> Array:
    return array(_packed.packed(weight))


def packed(weight: Tensor) -> Array:
    return prepared(weight, _as_panels)


@inner
def _place(values: Array) -> np.intp:
    return np.intp(values.ctypes.data) >> 2


@inner
def product(out: Array, left: Array, panels: Array, start: int, stop: int) -> None:
    """out[start:stop] = left[start:stop] @ weight. `out` has room for whole panels."""
    depth, width, none = panels.shape[1], np.intp(PANEL), np.intp(0)
    for panel in range(panels.shape[0]):
        multiply_panels(
            _place(out) + start * out.shape[1] + panel * PANEL, out.shape[1],
            _place(left) + start * left.shape[1], left.shape[1], np.intp(1),
            _place(panels) + panel * depth * PANEL, width, none, stop - start, width, depth,
            NO_EXTRAS, NO_FLOOR,
        )  # fmt: skip
