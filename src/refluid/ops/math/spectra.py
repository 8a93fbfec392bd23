"""Discrete Fourier transforms, and cutting signals into frames."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import torch
from torch import Tensor

from refluid.errors import ArgumentError, ShapeError
from refluid.ir import Dim, Spec, VarType, show_shape
from refluid.ops.define import operator
from refluid.ops.shapes import axis_of

Scaling: TypeAlias = Literal["backward", "forward", "ortho"]

COMPLEX_OF = {VarType.FP32: VarType.COMPLEX64, VarType.FP64: VarType.COMPLEX128}
REAL_OF = {whole: part for part, whole in COMPLEX_OF.items()}


def _last_axis(x: Spec, axes: Sequence[int]) -> int:
    counted = [axis_of(x, axis) for axis in axes]
    if not counted or len(set(counted)) < len(counted):
        raise ArgumentError(f"needs one or more different `axes`, but they are {list(axes)}")
    return counted[-1]


@operator(dtypes=frozenset(REAL_OF))
def fft_c2c(x: Tensor, *, axes: Sequence[int], normalization: Scaling, forward: bool) -> Tensor:
    transform = torch.fft.fftn if forward else torch.fft.ifftn
    return transform(x, dim=list(axes), norm=normalization)  # type: ignore[no-any-return]


@fft_c2c.shape_rule
def _c2c_shape(x: Spec, *, axes: Sequence[int]) -> Spec:
    _last_axis(x, axes)
    return x


@operator(dtypes=frozenset(COMPLEX_OF))
def fft_r2c(
    x: Tensor, *, axes: Sequence[int], normalization: Scaling, forward: bool, onesided: bool
) -> Tensor:
    if onesided:
        transform = torch.fft.rfftn if forward else torch.fft.ihfftn
    else:
        transform = torch.fft.fftn if forward else torch.fft.ifftn
    spectrum: Tensor = transform(x, dim=list(axes), norm=normalization)
    return spectrum.resolve_conj()


@fft_r2c.shape_rule
def _r2c_shape(x: Spec, *, axes: Sequence[int], onesided: bool) -> Spec:
    last = _last_axis(x, axes)
    size = x.shape[last]
    half = None if size is None else size // 2 + 1
    return x.with_dim(last, half if onesided else size).with_dtype(COMPLEX_OF[x.dtype])


@operator(dtypes=frozenset(REAL_OF))
def fft_c2r(
    x: Tensor, *, axes: Sequence[int], normalization: Scaling, forward: bool, last_dim_size: int = 0
) -> Tensor:
    sizes = [*(x.shape[axis] for axis in axes[:-1]), last_dim_size or 2 * x.shape[axes[-1]] - 2]
    transform = torch.fft.hfftn if forward else torch.fft.irfftn
    return transform(x, sizes, list(axes), normalization)  # type: ignore[no-any-return]


@fft_c2r.shape_rule
def _c2r_shape(x: Spec, *, axes: Sequence[int], last_dim_size: int) -> Spec:
    last = _last_axis(x, axes)
    half = x.shape[last]
    size = last_dim_size or (None if half is None else 2 * half - 2)
    if size is not None and size < 1:
        raise ShapeError(
            f"would give no samples from <x>, of the shape {show_shape(x.shape)}",
            fix="pass the length of the signal as `n`",
        )
    return x.with_dim(last, size).with_dtype(REAL_OF[x.dtype])


@operator("complex", dtypes=frozenset(COMPLEX_OF))
def complex_(x: Tensor, y: Tensor) -> Tensor:
    return torch.complex(x, y)


@operator(dtypes=frozenset(COMPLEX_OF))
def as_complex(x: Tensor) -> Tensor:
    if x.shape[-1] != 2:
        raise ShapeError(f"needs pairs along the last axis of <x>, but there are {x.shape[-1]}")
    return torch.complex(x[..., 0], x[..., 1]).reshape(x.shape[:-1] or [1])


@operator(dtypes=frozenset(REAL_OF))
def as_real(x: Tensor) -> Tensor:
    return torch.stack([x.real, x.imag], -1)


def _require_positive(**lengths: int) -> None:
    for name, length in lengths.items():
        if length < 1:
            raise ArgumentError(f"needs a positive `{name}`, but it is {length}")


@operator(lod=None)
def frame(x: Tensor, *, frame_length: int, hop_length: int, axis: Literal[0, -1] = -1) -> Tensor:
    frames = x.unfold(axis, frame_length, hop_length)
    return (frames.movedim(-1, 1) if axis == 0 else frames.transpose(-1, -2)).contiguous()


@frame.shape_rule
def _frame_shape(x: Spec, *, frame_length: int, hop_length: int, axis: int) -> Spec:
    _require_positive(frame_length=frame_length, hop_length=hop_length)
    samples = x.shape[axis]
    if samples is not None and samples < frame_length:
        raise ShapeError(
            f"cannot cut a frame of {frame_length} from <x>, which has {samples} samples",
            fix="pad the signal, or take shorter frames",
        )
    count = None if samples is None else 1 + (samples - frame_length) // hop_length
    if axis == 0:
        return x.with_shape([count, frame_length, *x.shape[1:]])
    return x.with_shape([*x.shape[:-1], frame_length, count])


@operator(lod=None)
def overlap_add(x: Tensor, *, hop_length: int, axis: Literal[0, -1] = -1) -> Tensor:
    frames = x.movedim((0, 1), (-2, -1)) if axis == 0 else x.transpose(-1, -2)
    *leading, count, length = frames.shape
    starts = torch.arange(count, device=x.device) * hop_length
    positions = (starts[:, None] + torch.arange(length, device=x.device)).flatten()
    silence = x.new_zeros(*leading, (count - 1) * hop_length + length)
    return silence.index_add(-1, positions, frames.flatten(-2)).movedim(-1, axis)


@overlap_add.shape_rule
def _overlap_add_shape(x: Spec, *, hop_length: int, axis: int) -> Spec:
    _require_positive(hop_length=hop_length)
    if x.ndim < 2:
        raise ShapeError(f"needs frames in <x>, but its shape is {show_shape(x.shape)}")
    count, length = x.shape[:2] if axis == 0 else (x.shape[-1], x.shape[-2])
    samples: Dim = None if count is None or length is None else (count - 1) * hop_length + length
    return x.with_shape([samples, *x.shape[2:]] if axis == 0 else [*x.shape[:-2], samples])
