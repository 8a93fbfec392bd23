"""`paddle.nn.functional`. A case's name starts with its function's."""

import paddle

from parity import reasons
from parity.case import Case, given, integers, normal, uniform

SIGNAL, IMAGE, VOLUME = normal(2, 4, 7), normal(2, 4, 5, 6), normal(1, 2, 3, 4, 5)
ROWS, CHANCES = normal(4, 5), uniform(4, 5)
WIDE = uniform(3, 6, low=-8, high=8)
LABELS, WEIGHTS = given([1, 0, 4, 1], "int64"), uniform(5).but(grad=False)
BITS = integers(4, 5, high=2, dtype="float32").but(grad=False)
SOFT = given([[0.1, 0.2, 0.3, 0.4, 0.0]] * 4).but(grad=False)
CASES = {}


def add(name, grad=True, **arguments):
    def call(**fed):
        return getattr(paddle.nn.functional, name.split("-")[0])(**fed)

    # Paddle 2.6 leaves many sizes unknown when it builds, and its temporaries have other names.
    CASES[name] = Case(call, **arguments).but(grad=grad, names=reasons.LATER_NAMES)


PLAIN = """celu elu gelu glu hardshrink hardsigmoid hardswish hardtanh leaky_relu log_sigmoid
    log_softmax mish normalize relu relu6 selu sigmoid silu softmax softplus softshrink softsign
    swish tanh tanhshrink thresholded_relu"""
for name in PLAIN.split():
    add(name, x=WIDE)
for name, options in {
    "celu": {"alpha": 0.4},
    "elu": {"alpha": 0.4},
    "gelu": {"approximate": True},
    "hardshrink": {"threshold": 3},
    "hardsigmoid": {"slope": 0.1, "offset": 0.3},
    "hardtanh": {"min": -2.0, "max": 5.0},
    "leaky_relu": {"negative_slope": 0.3},
    "log_softmax": {"axis": 0},
    "normalize": {"p": 3, "axis": 0},
    "selu": {"scale": 1.5, "alpha": 2.0},
    "softmax": {"axis": 0, "dtype": "float64"},
    "softplus": {"beta": 2, "threshold": 3},
    "softshrink": {"threshold": 2},
    "thresholded_relu": {"threshold": 3},
}.items():
    add(name + "-options", x=WIDE, **options)
add("normalize-tiny", x=ROWS, epsilon=10.0)
add("maxout", x=IMAGE, groups=2, axis=-1)
add("prelu", x=IMAGE, weight=normal(4))
add("prelu-one", x=ROWS, weight=normal(1))
add("prelu-last", x=SIGNAL, weight=normal(7), data_format="NLC")

add("conv1d", x=SIGNAL, weight=normal(6, 2, 3), bias=normal(6), stride=2, padding=1, groups=2)
add("conv1d-uneven", x=SIGNAL, weight=normal(2, 4, 2), padding=[3, 0], dilation=2)
add(
    "conv1d-last",
    x=SIGNAL,
    weight=normal(2, 7, 2),
    bias=normal(2),
    padding="same",
    data_format="NLC",
)
add(
    "conv2d",
    x=IMAGE,
    weight=normal(2, 4, 3, 2),
    bias=normal(2),
    stride=(2, 1),
    padding=[1, 0, 2, 1],
)
add("conv2d-depthwise", x=IMAGE, weight=normal(4, 1, 3, 3), groups=4, dilation=2, padding=2)
add("conv2d-last", x=IMAGE, weight=normal(2, 6, 2, 2), bias=normal(2), data_format="NHWC")
add("conv3d", x=VOLUME, weight=normal(2, 2, 2, 2, 2), bias=normal(2), padding="SAME")
add("conv1d_transpose", x=SIGNAL, weight=normal(4, 2, 3), bias=normal(2), stride=2, padding=1)
add("conv1d_transpose-size", x=SIGNAL, weight=normal(4, 1, 3), stride=2, output_size=[16], groups=2)
add("conv1d_transpose-more", x=SIGNAL, weight=normal(4, 1, 3), stride=3, output_padding=2)
add(
    "conv2d_transpose",
    x=IMAGE,
    weight=normal(4, 2, 3, 2),
    bias=normal(2),
    stride=2,
    output_padding=(1, 0),
)
add(
    "conv2d_transpose-size",
    x=IMAGE,
    weight=normal(4, 1, 2, 2),
    stride=2,
    output_size=[11, 12],
    groups=2,
)
add("conv3d_transpose", x=VOLUME, weight=normal(2, 1, 2, 2, 2), bias=normal(1), stride=2, padding=1)

for axes, x in ((1, SIGNAL), (2, IMAGE), (3, VOLUME)):
    for kind in ("max", "avg"):
        add(f"{kind}_pool{axes}d", x=x, kernel_size=2)
        add(f"{kind}_pool{axes}d-ceil", x=x, kernel_size=3, stride=2, padding=1, ceil_mode=True)
        add(f"adaptive_{kind}_pool{axes}d", x=x, output_size=3)
    add(f"avg_pool{axes}d-padding", x=x, kernel_size=3, stride=1, padding=1, exclusive=False)
    add(f"max_pool{axes}d-mask", x=x, kernel_size=2, stride=1, padding=1, return_mask=True)
    add(f"adaptive_max_pool{axes}d-mask", x=x, output_size=2, return_mask=True)
add("avg_pool2d-divisor", x=IMAGE, kernel_size=2, divisor_override=3, data_format="NHWC")
add("channel_shuffle", x=IMAGE, groups=3, data_format="NHWC")
add("pixel_unshuffle", x=normal(1, 2, 4, 6), downscale_factor=2)
add("fold", x=normal(2, 8, 16), output_sizes=[3, 5], kernel_sizes=2, paddings=[1, 0])
add("max_pool2d-same", x=IMAGE, kernel_size=3, stride=2, padding="SAME")
add("adaptive_avg_pool2d-kept", x=IMAGE, output_size=[None, 2])
PLACES = given([[[[0, 3], [9, 14]]]], "int32")
add("max_unpool2d", x=normal(1, 1, 2, 2), indices=PLACES, kernel_size=2)
add("max_unpool2d-size", x=normal(1, 1, 2, 2), indices=PLACES, kernel_size=2, output_size=[5, 5])

STATISTICS = {"running_mean": normal(4).but(grad=False), "running_var": uniform(4).but(grad=False)}
add("batch_norm", x=IMAGE, weight=normal(4), bias=normal(4), **STATISTICS)
add("layer_norm", x=IMAGE, normalized_shape=[5, 6], weight=normal(30), bias=normal(30))
add("instance_norm", x=SIGNAL, weight=normal(4), bias=normal(4), eps=0.1)
add("local_response_norm", x=IMAGE, size=3, alpha=0.5)
add("local_response_norm-even", x=SIGNAL.batched(), size=2, alpha=0.5, k=2.0)
add("local_response_norm-last", x=VOLUME, size=4, alpha=0.5, data_format="NDHWC")
add("dropout", x=ROWS, p=0.3, training=False, mode="downscale_in_infer")
add("dropout-axis", x=ROWS, p=0.3, axis=1, training=False)
add("dropout2d", x=IMAGE, training=False)
add("dropout3d", x=VOLUME, training=False)
add("alpha_dropout", x=ROWS, training=False)

add("linear", x=SIGNAL, weight=normal(7, 3), bias=normal(3))
add("bilinear", x1=ROWS, x2=normal(4, 2), weight=normal(3, 5, 2), bias=normal(1, 3))
add("embedding", x=integers(2, 4), weight=normal(5, 3), padding_idx=-4)
add("one_hot", x=integers(2, 1), num_classes=6)
add("label_smooth", label=SOFT, epsilon=0.2)
add("sequence_mask", x=LABELS, maxlen=5, dtype="float32", grad=False)
add("diag_embed", input=ROWS, offset=1, grad=False)
add("gather_tree", ids=integers(3, 2, 2), parents=integers(3, 2, 2, high=2))

for mode in ("nearest", "bilinear", "bicubic", "area"):
    add(f"interpolate-{mode}", x=IMAGE, size=[3, 9], mode=mode)
add("interpolate-corners", x=IMAGE, scale_factor=1.5, mode="bilinear", align_corners=True)
add("interpolate-first", x=IMAGE, scale_factor=[1.5, 2], mode="BILINEAR", align_mode=1)
add("interpolate-tensor", x=IMAGE, size=given([3, 8], "int32"), mode="bilinear")
add("interpolate-item", x=IMAGE, size=[given([3], "int32"), 8], data_format="NHWC")
add("interpolate-linear", x=SIGNAL, size=[9], mode="linear", data_format="NCW")
add("upsample", x=VOLUME, scale_factor=2, mode="trilinear", data_format="NCDHW")
for mode in ("constant", "reflect", "replicate", "circular"):
    add(f"pad-{mode}", x=IMAGE, pad=[1, 2, 3, 0], mode=mode, value=2.0)
add("pad-every", x=ROWS, pad=[1, 0, 2, 3], value=1.0)
add("pad-signal", x=SIGNAL, pad=[1, 2], mode="reflect", data_format="NLC")
add("pad-volume", x=VOLUME, pad=[1, 0, 0, 2, 1, 1], data_format="NCDHW")
add("pad-tensor", x=IMAGE, pad=given([1, 2, 3, 0], "int32"), data_format="NHWC")
add("zeropad2d", x=IMAGE, padding=[1, 2, 3, 0])
add("pixel_shuffle", x=IMAGE, upscale_factor=2)
add("temporal_shift", x=IMAGE, seg_num=2)
add("unfold", x=IMAGE, kernel_sizes=[2, 3], strides=2, paddings=1)
add("affine_grid", theta=normal(2, 2, 3), out_shape=[2, 1, 3, 4], align_corners=False)
add("grid_sample", x=IMAGE, grid=normal(2, 2, 3, 2), padding_mode="reflection")

for reduction in ("mean", "sum", "none"):
    for name, arguments in {
        "cross_entropy-hard": {"input": ROWS, "label": LABELS},
        "cross_entropy-ignored": {"input": ROWS, "label": LABELS, "ignore_index": 1},
        "cross_entropy-weighed": {
            "input": ROWS,
            "label": LABELS,
            "weight": WEIGHTS,
            "ignore_index": 0,
        },
        "cross_entropy-soft": {"input": ROWS, "label": SOFT, "soft_label": True, "weight": WEIGHTS},
        "nll_loss": {"input": ROWS, "label": LABELS, "weight": WEIGHTS, "ignore_index": 4},
        "binary_cross_entropy": {"input": CHANCES, "label": BITS, "weight": WEIGHTS},
        "binary_cross_entropy_with_logits": {"logit": ROWS, "label": BITS, "weight": WEIGHTS},
        "sigmoid_focal_loss": {
            "logit": ROWS,
            "label": BITS,
            "normalizer": given([3.0]),
            "gamma": 1.5,
        },
        "kl_div": {"input": ROWS, "label": SOFT},
        "l1_loss": {"input": ROWS, "label": CHANCES},
        "mse_loss": {"input": ROWS, "label": CHANCES},
        "smooth_l1_loss": {"input": ROWS, "label": CHANCES, "delta": 0.5},
        "margin_ranking_loss": {
            "input": ROWS,
            "other": CHANCES,
            "label": given([1, -1, 1, 1, -1]),
            "margin": 0.3,
        },
        "ctc_loss": {
            "log_probs": normal(5, 2, 4),
            "labels": given([[1, 2, 2], [3, 1, 0]], "int32"),
            "input_lengths": given([5, 4], "int64"),
            "label_lengths": given([3, 2], "int64"),
        },
    }.items():
        add(f"{name}-{reduction}", reduction=reduction, **arguments)
add("cross_entropy-column", input=ROWS, label=integers(4, 1), reduction="none")
add(
    "cross_entropy-pixels",
    input=normal(2, 5, 3, 2),
    label=integers(2, 3, 2),
    axis=1,
    weight=WEIGHTS,
)
add("cross_entropy-all-ignored", input=ROWS, label=given([2] * 4, "int64"), ignore_index=2)
add("cross_entropy-chances", input=CHANCES, label=LABELS, use_softmax=False)
add("nll_loss-pixels", input=normal(2, 5, 3), label=integers(2, 3), reduction="none")
add("kl_div-batchmean", input=ROWS, label=SOFT, reduction="batchmean")
add("softmax_with_cross_entropy", logits=ROWS, label=integers(4, 1))
add(
    "hsigmoid_loss",
    input=ROWS,
    label=integers(4, 1),
    num_classes=5,
    weight=normal(4, 5),
    bias=normal(4, 1),
)
add("dice_loss", input=CHANCES, label=integers(4, 1))
add("log_loss", input=uniform(4, 1), label=uniform(4, 1).but(grad=False))
add("npair_loss", anchor=ROWS, positive=CHANCES, labels=given([1, 0, 1, 2]).but(grad=False))
add("square_error_cost", input=ROWS, label=CHANCES)
add("cosine_similarity", x1=ROWS, x2=normal(1, 5))
add("pairwise_distance", x=ROWS, y=CHANCES, p=3.0, keepdim=True)
CASES["affine_grid"].but(shapes=reasons.KNOWN_OTHERWISE)
