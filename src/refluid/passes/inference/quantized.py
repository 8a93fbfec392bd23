"""Paddle's forms of a quantized model become one: products of rounded values, in their own units.

Batch norms then fold into the weights, which stay on a grid for each channel, and the lowering to
ONNX makes such products int8.
"""

import math

import torch
from torch import Tensor

from refluid.ir import OPERATORS, Operator, Variable, emit
from refluid.ops.nn.layout import is_last
from refluid.ops.nn.quantization import top_level
from refluid.passes.inference.frozen import Frozen, FrozenGraph
from refluid.passes.matcher import attributes_of
from refluid.passes.patterns import Either, Indices, Maybe, Op, Var, Vars, rewrite

NAME = "quant_conv2d_dequant_fuse_pass"

_ROUND = OPERATORS["fake_quantize_dequantize_moving_average_abs_max"]
_OBSERVER = "moving_average_abs_max_scale"
_QUANTIZERS = (
    "fake_quantize_moving_average_abs_max",
    "fake_quantize_range_abs_max",
    "quantize_linear",
)
_CONVOLUTIONS = ("conv2d", "depthwise_conv2d", "conv2d_transpose")
_PRODUCTS = [OPERATORS[name] for name in (*_CONVOLUTIONS, "mul", "matmul", "matmul_v2")]
_BY_TENSOR = OPERATORS["fake_dequantize_max_abs"]
_BY_CHANNEL = OPERATORS["fake_channel_wise_dequantize_max_abs"]


def remove_observers(model: Frozen) -> int:
    """In test mode an observer only passes its input on, but stands between a product and its norm."""
    count = 0
    for graph in model.graphs([_OBSERVER]):
        for op in graph.ordered():
            statistics = (names for slot, names in op.outputs.items() if slot != "Out")
            if op.type != _OBSERVER or not op.attrs.get("is_test"):
                continue
            if not any(
                name in model.kept or graph.readers[name] - {op} for n in statistics for name in n
            ):
                copy = Operator(
                    op.block, "assign", {"X": op.input("X")}, {"Out": op.output("Out")}, {}
                )
                graph.replace([op], [copy] if op.output("Out") not in ([], op.input("X")) else [])
                count += 1
        graph.store()
    return count


def _rounding(graph: FrozenGraph, levels: Variable) -> tuple[Operator, Tensor] | None:
    """The quantizer with a fixed scale that has made these levels, and its step."""
    op = graph.maker(levels, *_QUANTIZERS)
    if op is None or not (given := attributes_of(op))["is_test"] or given.get("only_observer"):
        return None
    scale = graph.value(graph.operands(op, "InScale", "Scale")[0])
    if scale is None or scale.numel() != 1 or not scale > 1e-30:
        return None
    return op, scale.reshape(()) / top_level(given["bit_length"])


def _rounded(graph: FrozenGraph, quantizer: Operator) -> Variable:
    given = attributes_of(quantizer)
    return emit(
        _ROUND,
        *graph.operands(quantizer, "X", "InScale", "Scale"),
        bit_length=given["bit_length"],
        round_type=given["round_type"],
        is_test=True,
    )


def _factors(graph: FrozenGraph, dequantizer: Operator) -> Tensor | None:
    """What the operator multiplies by: one number, or one for each channel."""
    given = attributes_of(dequantizer)
    scales = [graph.value(scale) for scale in graph.operands(dequantizer, "Scale", "Scales")]
    known = [scale.flatten() for scale in scales if scale is not None]
    if len(known) < len(scales) or given.get("only_observer"):
        return None
    bits = given.get("quant_bits") or [given.get("bit_length", 8)]
    span = given.get("max_range") or math.prod(map(top_level, bits[: len(known)]))
    return math.prod(known, start=torch.ones(1)) / span


@rewrite(
    NAME,
    Either(
        Op(_BY_TENSOR, Var("levels"), Var("_scale"), bind="op"),
        Op(
            OPERATORS["dequantize_linear"],
            Var("levels"),
            Var("_scale"),
            Maybe("_accum"),
            Maybe("_state"),
            bind="op",
        ),
    ),
)
def join_pair(graph: FrozenGraph, levels: Variable, op: Operator, **_: object) -> Variable | None:
    """A quantizer and the dequantizer that undoes it are one rounding."""
    found, factors = _rounding(graph, levels), _factors(graph, op)
    if found is None or factors is None or not torch.allclose(factors, found[1], 1e-6, 0):
        return None
    return _rounded(graph, found[0])


def _output_axis(product: Operator, weight: Tensor, dequantizer: Operator) -> int | None:
    """The weight's axis along which the dequantizer's scales run, if that is plain."""
    given, axis = attributes_of(product), attributes_of(dequantizer).get("x_num_col_dims")
    if len(dequantizer.input("Scales")) != 2:
        return None
    if product.type in _CONVOLUTIONS:
        is_transposed = product.type == "conv2d_transpose"
        is_usual = axis == (3 if is_last(given["data_format"]) else 1)
        return (
            int(is_transposed) if is_usual and not (is_transposed and given["groups"] > 1) else None
        )
    rank = product.block.resolve(product.output("Out")[0]).ndim
    is_plain = weight.ndim == 2 and not (given.get("transpose_Y") or given.get("trans_y"))
    return 1 if is_plain and axis == rank - 1 else None


_PRODUCT = Op(_PRODUCTS, Var("levels"), Indices("stored"), bind="product")


@rewrite(
    NAME,
    Either(
        Op(_BY_TENSOR, _PRODUCT, Var("_scale"), bind="op"),
        Op(_BY_CHANNEL, _PRODUCT, Vars("_scales"), bind="op"),
    ),
)
def scale_weights(
    graph: FrozenGraph,
    levels: Variable,
    stored: Variable,
    product: Operator,
    op: Operator,
    **_: object,
) -> Variable | None:
    """A frozen product multiplies levels, and is dequantized afterwards."""
    found, factors, weight = _rounding(graph, levels), _factors(graph, op), graph.value(stored)
    if found is None or factors is None or weight is None:
        return None
    if len(factors) > 1:
        axis = _output_axis(product, weight, op)
        if axis is None or weight.shape[axis] != len(factors):
            return None
        factors = factors.reshape(-1, *[1] * (weight.ndim - axis - 1))
    scaled = graph.constant(weight * (factors / found[1]))
    return emit(product.definition, _rounded(graph, found[0]), scaled, **attributes_of(product))
