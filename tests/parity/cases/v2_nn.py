"""The operators and attributes that models saved by Paddle 2 carry."""

from parity import reasons
from parity.case import Case, given, integers, normal, op, uniform

IMAGE, VOLUME, F = normal(2, 4, 4, 3), normal(1, 2, 3, 3, 2), "float32"
SCALE, SCALES, ZERO = given([1.5]), uniform(4, low=1, high=2), given([0.0])
WITH_SCALE = {"Out": F, "OutScale": F}
MOVING = {"Out": F, "OutScale": F, "OutState": F, "OutAccum": F}
HISTORY = {"InAccum": given([2.0]), "InState": given([1.5])}


def case(kind, attrs, outputs=None, grad=True, **inputs):
    return Case(op(kind, outputs, attrs), **inputs).but(grad=grad, shapes=reasons.KNOWN_OTHERWISE)


def resized(method, x=IMAGE, tensors=None, **attrs):
    attrs = dict({"interp_method": method, "align_corners": False}, **attrs)
    return case(f"{method}_interp_v2", attrs, X=x, **(tensors or {}))


def quantized(kind, outputs=WITH_SCALE, attrs=None, x=IMAGE, **inputs):
    return case(kind, attrs, outputs, False, X=x, **inputs)


TIES = given([-2, -1.5, -0.5, 0.5, 1.5, 2.5, 200, -200])

CASES = {
    "nearest_interp_v2": resized("nearest", scale=[2.0, 2.0]),
    "nearest_interp_v2-uneven": resized("nearest", scale=[1.4, 2.5]),
    "nearest_interp_v2-volume": resized("nearest", VOLUME, out_d=4, out_h=2, out_w=3),
    "bilinear_interp_v2": resized("bilinear", scale=[1.6, 1.5], align_mode=0),
    "bilinear_interp_v2-size": resized("bilinear", tensors={"OutSize": given([5, 2], "int32")}),
    "bicubic_interp_v2": resized("bicubic", scale=[1.6, 1.5]),
    "linear_interp_v2": resized("linear", normal(2, 2, 4), out_w=7, align_mode=0),
    "linear_interp": case(
        "linear_interp", {"interp_method": "linear", "out_w": 7}, X=normal(2, 2, 4)
    ),
    "trilinear_interp_v2": resized("trilinear", VOLUME, scale=[2.0, 1.5, 2.0]),
    "pad3d": case("pad3d", {"paddings": [1, 0, 2, 1, 0, 1], "value": 2.0}, X=VOLUME),
    "pad3d-circular": case("pad3d", {"paddings": [1, 0, 2, 1, 0, 1], "mode": "circular"}, X=VOLUME),
    "pad3d-reflect": case(
        "pad3d",
        {"paddings": [1, 0, 2, 1, 0, 1], "mode": "reflect", "data_format": "NDHWC"},
        X=VOLUME,
    ),
    "noted_ranges": case(
        "relu", {"Out0_threshold": 2.0, "quantization_type": "qat_without_weight"}, X=IMAGE
    ),
    "pixel_shuffle-nhwc": case(
        "pixel_shuffle", {"upscale_factor": 2, "data_format": "NHWC"}, X=normal(1, 2, 2, 8)
    ),
    "prelu-nhwc": case(
        "prelu", {"mode": "channel", "data_format": "NHWC"}, X=IMAGE, Alpha=normal(3)
    ),
    "temporal_shift-nhwc": case(
        "temporal_shift", {"seg_num": 2, "data_format": "NHWC"}, X=normal(4, 2, 1, 8)
    ),
    "conv2d_transpose-output_padding": case(
        "conv2d_transpose",
        {"strides": [2, 2], "output_padding": [1, 0]},
        {"Output": F},
        Input=IMAGE,
        Filter=normal(4, 2, 2, 2),
    ),
    "depthwise_conv2d_transpose": case(
        "depthwise_conv2d_transpose",
        {"groups": 4},
        {"Output": F},
        False,
        Input=IMAGE,
        Filter=normal(4, 1, 2, 2),
    ),
    "grid_sampler-border": case(
        "grid_sampler",
        {"padding_mode": "border", "align_corners": False},
        {"Output": F},
        X=IMAGE,
        Grid=normal(2, 2, 2, 2),
    ),
    "affine_grid-edges": case(
        "affine_grid",
        {"output_shape": [2, 1, 3, 2], "align_corners": False},
        {"Output": F},
        Theta=normal(2, 2, 3),
    ),
    "softmax_with_cross_entropy-probabilities": case(
        "softmax_with_cross_entropy",
        {"use_softmax": False},
        {"Softmax": None, "Loss": F},
        Logits=uniform(3, 5),
        Label=integers(3, 1),
    ),
    "fake_dequantize_max_abs": quantized(
        "fake_dequantize_max_abs", None, {"max_range": 127.0}, Scale=SCALE
    ),
    "dequantize_abs_max": quantized(
        "dequantize_abs_max", None, {"max_range": 127.0}, integers(2, 3, dtype="int8"), Scale=SCALE
    ),
    "fake_channel_wise_dequantize_max_abs": quantized(
        "fake_channel_wise_dequantize_max_abs", None, {"quant_axis": 1}, Scales=[SCALES]
    ),
    "fake_channel_wise_dequantize_max_abs-product": quantized(
        "fake_channel_wise_dequantize_max_abs", None, {"quant_bits": [8, 4]}, Scales=[SCALES, SCALE]
    ),
    "fake_quantize_range_abs_max": quantized(
        "fake_quantize_range_abs_max",
        {"Out": F, "OutScale": None},
        {"is_test": True},
        TIES,
        InScale=given([127.0]),
    ),
    "moving_average_abs_max_scale": quantized("moving_average_abs_max_scale", MOVING, **HISTORY),
    "quantize_linear-ties": quantized(
        "quantize_linear", {"Y": F}, {"quant_axis": -1}, TIES, Scale=given([127.0]), ZeroPoint=ZERO
    ),
}
for kind in ("quantize_linear", "dequantize_linear"):
    CASES[kind] = quantized(kind, {"Y": F}, {"quant_axis": 1}, Scale=SCALES, ZeroPoint=ZERO)
for verb in ("quantize", "quantize_dequantize"):
    for kind, more in {
        f"fake_{verb}_abs_max": {"attrs": {"bit_length": 4}},
        f"fake_channel_wise_{verb}_abs_max": {"attrs": {"quant_axis": 1}},
        f"fake_{verb}_moving_average_abs_max": dict(HISTORY, outputs=MOVING, InScale=SCALE),
    }.items():
        CASES[kind] = quantized(kind, **more)
CASES["fake_quantize_dequantize_abs_max"].but(grad=True)

# An untrained detector turns many of its boxes inside out.
CASES["multiclass_nms3-inverted"] = case(
    "multiclass_nms3",
    {"score_threshold": 0.0, "nms_top_k": -1, "keep_top_k": -1, "background_label": -1},
    {"Out": F, "Index": None, "NmsRoisNum": "int32"},
    False,
    BBoxes=normal(1, 80, 4),
    Scores=uniform(1, 1, 80),
).but(lods=reasons.KEPT_LOD)
BOXES = given(
    [[0, 0, 4, 4], [1, 0, 5, 4], [3, 3, 9, 9], [0, 1, 4, 5], [4, 3, 9, 8], [9, 9, 10, 10]]
)
CASES["nms"] = case("nms", {"iou_threshold": 0.65}, {"KeepBoxesIdxs": "int64"}, False, Boxes=BOXES)
CASES["fill_any"] = case("fill_any", {"value": 2.5}, grad=False, X=IMAGE)
for name, attrs, x in (
    ("tall", {"offset": 1}, normal(7, 3)),
    ("wrapped", {"wrap": True, "offset": -1}, normal(8, 3)),
    ("cube", {"wrap": True}, normal(3, 3, 3)),
):
    CASES[f"fill_diagonal-{name}"] = case("fill_diagonal", dict(attrs, value=2.0), X=x)
for name, accumulate, indices, value in (
    ("mask", False, [given([1, 0, 1], "bool")], normal(1)),
    ("added", True, [given([0, 2, 0], "int64"), given([1, -1, 1], "int64")], normal(3)),
):
    slots = {"x": normal(3, 4), "indices": indices, "value": value}
    CASES[f"index_put-{name}"] = case(
        "index_put", {"accumulate": accumulate}, {"out": F}, False, **slots
    )
