"""`paddle.fluid.lod_tensor`."""

from collections.abc import Sequence

import numpy as np

from refluid.values import LoDTensor, Place, create_lod_tensor

__all__ = ["create_lod_tensor", "create_random_int_lodtensor"]


def create_random_int_lodtensor(
    recursive_seq_lens: Sequence[Sequence[int]],
    base_shape: Sequence[int],
    place: Place,
    low: int,
    high: int,
) -> LoDTensor:
    """Sequences of the given lengths, of integers from `low` to `high`, both included."""
    rows = np.random.randint(low, high + 1, [sum(recursive_seq_lens[-1]), *base_shape])
    return create_lod_tensor(rows.astype("int64"), recursive_seq_lens, place)
