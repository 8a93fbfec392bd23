"""Changes to a saved model's weights alone: storing them in fewer bits, and folding batch norms."""

import collections
from collections.abc import Collection

import torch
from torch import Tensor

from refluid.compress import slots
from refluid.compress.editing import Editor
from refluid.compress.freezing import levels_of, peaks_of
from refluid.compress.thresholds import Histogram
from refluid.errors import RangeError
from refluid.io.models import saved_variables
from refluid.io.packed import SCALE_SUFFIX
from refluid.ir import Operator, Program
from refluid.ir.dataflow import reads, walk, writes
from refluid.ops.nn.quantization import top_level
from refluid.values import Scope

_CLIPPING_BINS = 5000


def _scales(weight: Tensor, axis: int | None, clipped_share: float) -> Tensor:
    peaks = peaks_of(weight, axis)
    if axis is not None or not clipped_share:
        return peaks
    histogram = Histogram(0, float(peaks), _CLIPPING_BINS)
    histogram.add(weight.numpy())
    half_bin = float(peaks) / _CLIPPING_BINS / 2
    return torch.full_like(peaks, histogram.by_share(1 - clipped_share) + half_bin)


def pack_weights(
    program: Program,
    scope: Scope,
    types: Collection[str],
    bits: int,
    by_channel: bool,
    clipped_share: float = 0.0,
    restore: bool = False,
) -> None:
    """Round the weights of these types of product to int8 or int16, with the steps as attributes.

    clipped_share: with one scale for a weight, the share of its values that may be clipped.
    restore: keep the values that the levels stand for, in floats.
    """
    top, steps = top_level(bits), dict[str, list[float]]()
    for op in (op for op in walk(program.global_block().ops) if op.type in types):
        for name in (x.name for _, _, x in slots.operands(op) if x.persistable):
            if name not in steps:
                weight = scope.read(name)
                scales = _scales(
                    weight, slots.PRODUCTS[op.type] if by_channel else None, clipped_share
                )
                levels = levels_of(weight, scales, top)
                packed = levels.to(torch.int8 if bits == 8 else torch.int16)
                scope.write(name, levels * scales / top if restore else packed)
                steps[name] = (scales.flatten() / top).tolist()
            op.attrs |= {
                "quantization_type": f"post_weight_{'channel_wise_' if by_channel else ''}abs_max",
                "quantize_weight_bits": bits,
                name + SCALE_SUFFIX: steps[name],
                "with_quant_attr": True,
            }
    program.touch()


def halve_weights(program: Program, scope: Scope) -> None:
    """Make each float32 weight float16."""
    for variable in saved_variables(program):
        weight = scope.read(variable.name)
        if isinstance(weight, Tensor) and weight.dtype == torch.float32:
            if not weight.half().isfinite().equal(weight.isfinite()):
                raise RangeError(f"`{variable.name}` holds {weight.abs().max():g}, beyond float16")
            scope.write(variable.name, weight.half())


def fold_batch_norms(editor: Editor) -> None:
    """Make each batch norm after a convolution a factor of its filter and the sum with a bias.

    Unlike the predictor's pass, this leaves only what Paddle's other engines read.
    """
    block, scope = editor.block, editor.scope
    makers = {name: op for op in block.ops for name in writes(op)}
    readers = collections.Counter(name for op in block.ops for name in reads(op))

    def private_maker(op: Operator) -> Operator | None:
        (name,) = op.input("X")
        return makers.get(name) if readers[name] == 1 else None

    for norm in [op for op in block.ops if op.type == "batch_norm"]:
        conv, bias = private_maker(norm), torch.zeros(())
        if conv and conv.type == "elementwise_add" and conv.attrs.get("axis") == 1:
            added = block.resolve(conv.input("Y")[0])
            if added.persistable and added.ndim == 1:
                conv, bias = private_maker(conv), scope.read(added.name)
        is_conv = conv and "conv2d" in conv.type and conv.type in slots.PRODUCTS
        if conv is None or not is_conv or norm.attrs.get("data_layout") == "NHWC":
            continue
        (name,), axis = conv.input("Filter"), slots.channel_axis(conv)
        if (
            axis is None
            or readers[name] != 1
            or conv.input("Bias")
            or not block.resolve(name).persistable
        ):
            continue
        gain, offset, mean, variance = (
            scope.read(norm.input(slot)[0]) for slot in ("Scale", "Bias", "Mean", "Variance")
        )
        factor = gain * (variance + norm.attrs.get("epsilon", 1e-5)).rsqrt()
        scope.write(name, scope.read(name) * factor.reshape(-1, *[1] * (3 - axis)))
        shift = editor.stored(f"{name}.folded_bias", offset + (bias - mean) * factor)
        norm.type, norm.attrs = "elementwise_add", {"axis": 1}
        norm.inputs = {"X": conv.output("Output"), "Y": [shift.name]}
        norm.outputs = {"Out": norm.output("Y")}
    block.program.touch()
