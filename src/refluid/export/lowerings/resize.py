"""Resizing, and sampling an image at positions that a network computes."""

from collections.abc import Sequence

import numpy as np

from refluid.export.bodies import choose
from refluid.export.graph import Count, Sym, constant, op, vector
from refluid.export.lowerings.windows import channels_first, in_layout
from refluid.export.support import (
    along,
    arange,
    as_count,
    decline,
    expand,
    fixed,
    greatest,
    integers,
    real,
    reshape,
    size_of,
    stack,
    transpose,
    value_of,
)
from refluid.export.table import lowers
from refluid.ops.nn.windows import windows

_MODES = {"linear": "linear", "bilinear": "linear", "trilinear": "linear", "bicubic": "cubic"}


def _by_sizes(x: Sym, sizes: Sequence[Count], **attrs: str) -> Sym:
    whole = [*x.sizes()[:2], *sizes]
    return op.Resize(x, None, None, whole, **attrs).shaped(map(size_of, whole))


def _by_factors(x: Sym, factors: Sequence[float], **attrs: str) -> Sym:
    y = op.Resize(x, None, np.array([1, 1, *factors], np.float32), **attrs)
    return y.shaped([*x.shape[:2], *[None] * len(factors)])


def _picked(x: Sym, sizes: Sequence[Count], corners: bool, factors: Sequence[float]) -> Sym:
    """Nearest pixels by Fluid's own float32 arithmetic: Resize rounds otherwise at the boundaries."""
    for axis, new in enumerate(sizes, 2):
        old = x.size(axis)
        step = real(old - corners) / op.Max(real(new - corners), 1)
        source = arange(new, np.float32) * (
            1 / factors[axis - 2] if factors and not corners else step
        )
        x = along(x, axis, op.Min((source + 0.5 * corners).to(np.int64), [old - 1]))
    return x


def _nearest(x: Sym, sizes: Sequence[Count], corners: bool, factors: Sequence[float]) -> Sym:
    """Resize is much faster than picking, and is exact where each pixel is simply repeated."""
    how = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    old, new = vector(x.sizes()[2:]), vector(sizes)
    if corners and factors and all(factor % 2 == 0 for factor in factors) and max(factors) > 2:
        rounding = {"nearest_mode": "round_prefer_ceil"}
        return _by_factors(x, factors, coordinate_transformation_mode="align_corners", **rounding)
    if factors and all(f in (1, 2) if corners else f.is_integer() for f in factors):
        return _by_factors(x, factors, **how)
    if factors:
        return _picked(x, sizes, corners, factors)
    misfit = new - old * (2 if corners else new // old)
    repeats = op.Equal(greatest(op.Abs(misfit), 0), 0)
    if misfit.value is not None:
        repeats = constant(not misfit.value.any())
    (y,) = choose(
        repeats, lambda: [_by_sizes(x, sizes, **how)], lambda: [_picked(x, sizes, corners, ())]
    )
    return y.shaped([*x.shape[:2], *map(size_of, sizes)])  # type: ignore[no-any-return]


def _interpolation(method: str, second_version: bool) -> None:
    @lowers(f"{method}_interp{'_v2' * second_version}")
    def lowering(
        image: Sym,
        out_size: Sym | None,
        size_parts: list[Sym],
        scale_: Sym | None,
        *,
        out_d: int,
        out_h: int,
        out_w: int,
        scale: float | list[float],
        align_corners: bool,
        align_mode: int,
        data_layout: str,
    ) -> Sym:
        x = channels_first(image, data_layout)
        axes = x.ndim - 2
        given = np.ravel(scale if scale_ is None else value_of(scale_, "the scale")).tolist()
        factors = (
            given * (axes // len(given)) if given and min(given) > 0 and not size_parts else []
        )
        scaled = [as_count(real(x.size(axis)) * factor) for axis, factor in enumerate(factors, 2)]
        sizes = integers([out_d, out_h, out_w][-axes:], out_size, size_parts)
        if factors and not out_size:
            sizes = scaled
        if out_size or not (second_version or all(factor.is_integer() for factor in factors)):
            factors = []
        if method == "nearest":
            return in_layout(_nearest(x, sizes, align_corners, factors), data_layout)
        half_pixel = (
            "pytorch_half_pixel" if align_mode == 0 or method == "bicubic" else "asymmetric"
        )
        alignment = "align_corners" if align_corners else half_pixel
        how = {"mode": _MODES[method], "coordinate_transformation_mode": alignment}
        data = x.to(np.float32)
        if factors and (not align_corners or all(factor.is_integer() for factor in factors)):
            return in_layout(_by_factors(data, factors, **how).to(x.dtype), data_layout)
        return in_layout(_by_sizes(data, sizes, **how).to(x.dtype), data_layout)


for _method in ("nearest", *_MODES):
    _interpolation(_method, second_version=False)
    _interpolation(_method, second_version=True)


@lowers()
def affine_grid(
    theta: Sym, shape: Sym | None, *, output_shape: list[int], align_corners: bool
) -> Sym:
    sizes = integers(output_shape, shape)[2:]
    lines = []
    for axis, size in enumerate(sizes):
        places, extent = (
            arange(size, theta.dtype) * 2 + (not align_corners),
            real(size, theta.dtype),
        )
        line = places / op.Max(extent - align_corners, 1) - 1
        lines.append(expand(line[(slice(None), *[None] * (len(sizes) - 1 - axis))], sizes))
    points = stack([*lines[::-1], expand(real(1, theta.dtype), sizes)], -1)
    return points @ transpose(theta, 0, 2, 1)[(slice(None), *[None] * (len(sizes) - 1))]


@lowers()
def grid_sampler(x: Sym, grid: Sym, *, mode: str, padding_mode: str, align_corners: bool) -> Sym:
    if x.ndim != 4:
        decline("for volumes")
    return op.GridSample(
        x, grid, mode=mode, padding_mode=padding_mode, align_corners=int(align_corners)
    )


@lowers("deformable_conv", "deformable_conv_v1")
def deformable_conv(
    x: Sym,
    filter: Sym,
    offset: Sym,
    mask: Sym | None,
    *,
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
    groups: int,
    deformable_groups: int,
) -> Sym:
    """Each tap of the filter samples the image; a 1x1 convolution then weighs the samples."""
    filters, each, *lengths = (fixed(size, "the filter's shape") for size in filter.shape)
    found = windows([None] * 2, lengths, strides, paddings, dilations=dilations)
    taps, fields, sides = lengths[0] * lengths[1], x.size(0) * deformable_groups, offset.sizes()[2:]
    shifts, grid = reshape(offset, fields, *lengths, 2, *sides), []
    for axis, window in enumerate(found):
        regular = np.arange(window.length)[:, None] * window.dilation - window.before
        places = (arange(sides[axis]) * window.stride + regular).to(x.dtype)
        places = shifts[:, :, :, axis] + (places[:, None] if axis else places[:, None, :, None])
        grid.append((places * 2 + 1) / real(x.size(2 + axis), x.dtype) - 1)
    images = reshape(x, fields, each * groups // deformable_groups, *x.sizes()[2:])
    samples = op.GridSample(images, reshape(stack(grid[::-1], -1), fields, -1, sides[1], 2))
    if mask is not None:
        samples = samples * reshape(mask, fields, 1, -1, sides[1])
    stacked = reshape(samples, x.size(0), each * groups * taps, *sides)
    return op.Conv(stacked, reshape(filter, filters, -1, 1, 1), group=groups)
