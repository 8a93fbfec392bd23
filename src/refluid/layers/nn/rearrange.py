"""Layers that move the values of images about."""

from refluid.ir import Variable, emit
from refluid.ops.nn import temporal

__all__ = ["temporal_shift"]


def temporal_shift(
    x: Variable,
    seg_num: int,
    shift_ratio: float = 0.25,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Variable:
    """In clips of `seg_num` frames, move a share of the channels a frame on, and as many back."""
    options = {"seg_num": seg_num, "shift_ratio": shift_ratio, "data_format": data_format}
    return emit(temporal.temporal_shift, x, name=name, into=None, **options)
