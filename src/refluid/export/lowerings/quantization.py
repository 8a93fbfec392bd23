"""Simulated quantization, as Fluid does it. One with a fixed scale is in QDQ form."""

import math

import numpy as np

from refluid.export.graph import Sym, op
from refluid.export.int8 import ZERO
from refluid.export.support import as_matrix, decline, greatest, move_axis, reshape, value_of
from refluid.export.table import lowers
from refluid.ops.nn.quantization import top_level

# ONNX sends halves to the even neighbour. Two units in the last place send them away from zero.
_PAST_HALF = 1 + 2 * float(np.finfo(np.float32).eps)


def _quantize(x: Sym, scale: Sym, bits: int, rounding: int, restore: bool = False) -> Sym:
    top = top_level(bits)
    is_fixed = scale.value is not None and scale.value.size == 1 and scale.value.item() > 1e-30
    if restore and is_fixed and x.dtype == np.float32 and 1 < bits <= 8:
        step = np.float32(value_of(scale, "the scale").item() / top)
        held = op.QuantizeLinear(x, np.float32(step / (_PAST_HALF if rounding else 1)), ZERO)
        lowest = np.uint8(int(ZERO) - (top if rounding else top + 1))
        return op.DequantizeLinear(op.Clip(held, lowest, np.uint8(int(ZERO) + top)), step, ZERO)
    inverse = top * (1 / op.Where(op.Less(1e-30, scale), scale, scale + 1e-6))
    levels = op.Round(x * (inverse * (_PAST_HALF if rounding else 1)))
    levels = op.Clip(levels, -top if rounding else -top - 1, top)
    return levels * (scale / top) if restore else levels


def _along(scales: Sym, x: Sym, axis: int) -> Sym:
    return reshape(scales, -1, *[1] * (0 if axis < 0 else x.ndim - axis - 1))


def _require_test(is_test: bool) -> None:
    if not is_test:
        decline("while it learns its scale, as in training")


def _family(verb: str, restore: bool) -> None:
    @lowers(f"fake_{verb}_abs_max", f"fake_channel_wise_{verb}_abs_max")
    def by_peak(
        x: Sym, *, bit_length: int, round_type: int, quant_axis: int = -1
    ) -> tuple[Sym, Sym]:
        rows = as_matrix(x, 0) if quant_axis < 0 else as_matrix(move_axis(x, quant_axis, 0), 1)
        peaks = greatest(op.Abs(rows), 1)
        return _quantize(x, _along(peaks, x, quant_axis), bit_length, round_type, restore), peaks

    @lowers(f"fake_{verb}_moving_average_abs_max", ignores="moving_rate")
    def by_learnt_peak(
        x: Sym,
        scale: Sym,
        total: Sym | None,
        state: Sym | None,
        *,
        bit_length: int,
        round_type: int,
        is_test: bool,
    ) -> tuple[Sym | None, ...]:
        _require_test(is_test)
        return _quantize(x, scale, bit_length, round_type, restore), scale, state, total


_family("quantize", restore=False)
_family("quantize_dequantize", restore=True)


@lowers(ignores="moving_rate")
def moving_average_abs_max_scale(
    x: Sym, total: Sym | None, state: Sym | None, scale: Sym | None, *, is_test: bool
) -> tuple[Sym | None, ...]:
    return (x, scale, state, total) if is_test else (x, None, None, None)


@lowers(ignores="window_size iter out_scales")
def fake_quantize_range_abs_max(
    x: Sym, scale: Sym, *, bit_length: int, round_type: int, is_test: bool
) -> tuple[Sym, Sym, None]:
    _require_test(is_test)
    return _quantize(x, scale, bit_length, round_type), scale, None


lowers("fake_dequantize_max_abs", "dequantize_abs_max")(
    lambda x, scale, *, max_range: x.to(scale.dtype) * (scale / max_range)
)


@lowers()
def fake_channel_wise_dequantize_max_abs(
    x: Sym, scales: list[Sym], *, quant_bits: list[int], quant_axis: int, x_num_col_dims: int
) -> Sym:
    factors = _along(scales[0], x, quant_axis if len(scales) == 1 else x_num_col_dims)
    factors = factors if len(scales) == 1 else factors * scales[1]
    return x.to(factors.dtype) * (factors / math.prod(map(top_level, quant_bits[: len(scales)])))


def _linear(name: str, forward: bool) -> None:
    @lowers(name, ignores="moving_rate")
    def lowering(
        x: Sym,
        scale: Sym,
        total: Sym | None,
        state: Sym | None,
        *,
        quant_axis: int,
        bit_length: int,
        round_type: int,
        is_test: bool,
        only_observer: bool,
    ) -> tuple[Sym | None, ...]:
        _require_test(is_test or not forward)
        y, scales = x.to(scale.dtype), _along(scale, x, quant_axis)
        if forward and not only_observer:
            y = _quantize(y, scales, bit_length, round_type)
        elif not only_observer:
            y = y * (scales / top_level(bit_length))
        return y, scale, state, total


_linear("quantize_linear", forward=True)
_linear("dequantize_linear", forward=False)
