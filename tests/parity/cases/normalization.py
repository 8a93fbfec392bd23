from parity import reasons
from parity.case import Case, fluid, normal, ragged, uniform

IMAGE = normal(3, 4, 3, 2).batched()


def weight_norm(dim, shape=(4, 3, 2)):
    def build(x):
        attr = fluid.WeightNormParamAttr(dim, "w")
        return fluid.layers.create_parameter(list(shape), "float32", attr=attr) * x

    return Case(build, x=normal(*shape))


CASES = {
    "batch_norm": Case("batch_norm", input=IMAGE, act="relu"),
    "batch_norm-steps": Case("batch_norm", input=IMAGE, momentum=0.7, epsilon=1e-3).but(steps=3),
    "batch_norm-test": Case("batch_norm", input=IMAGE, is_test=True).but(grad=False),
    "batch_norm-global_stats": Case("batch_norm", input=IMAGE, use_global_stats=True),
    "batch_norm-nhwc": Case("batch_norm", input=IMAGE, data_layout="NHWC", moving_mean_name="m"),
    "batch_norm-rows": Case("batch_norm", input=ragged([2, 3])),
    "batch_norm-3d": Case("batch_norm", input=normal(2, 3, 4)),
    "batch_norm-5d": Case("batch_norm", input=normal(2, 3, 2, 2, 2)),
    "batch_norm-one_value": Case("batch_norm", input=normal(1, 3)).but(grad=False),
    "batch_norm-in_place": Case("batch_norm", input=IMAGE, in_place=True, act="relu").but(
        grad=False
    ),
    "layer_norm": Case("layer_norm", input=IMAGE, act="tanh"),
    "layer_norm-last": Case("layer_norm", input=normal(2, 3, 5), begin_norm_axis=2, epsilon=1e-3),
    "layer_norm-bare": Case("layer_norm", input=ragged([2, 1], width=5), scale=False, shift=False),
    "inplace_abn": Case("inplace_abn", input=IMAGE, act="leaky_relu", act_alpha=0.2).but(
        grad=False
    ),
    "inplace_abn-elu": Case("inplace_abn", input=IMAGE, act="elu", is_test=True).but(grad=False),
    "group_norm": Case(
        "group_norm", input=IMAGE, groups=2, act="relu", param_attr="scale", bias_attr="shift"
    ).but(names=reasons.OTHER_STEPS),
    "group_norm-nhwc": Case(
        "group_norm",
        input=normal(2, 3, 2, 6),
        groups=3,
        data_layout="NHWC",
        param_attr="scale",
        bias_attr="shift",
    ).but(names=reasons.UNNAMED),
    "group_norm-bare": Case("group_norm", input=IMAGE, groups=4).but(
        names=reasons.UNNAMED, grad=False
    ),
    "instance_norm": Case("instance_norm", input=IMAGE),
    "instance_norm-3d": Case("instance_norm", input=normal(2, 3, 5), epsilon=1e-3),
    "spectral_norm": Case("spectral_norm", weight=normal(3, 4, 2), dim=1, power_iters=2).but(
        names=reasons.UNNAMED, grad=False
    ),
    "l2_normalize": Case("l2_normalize", x=IMAGE, axis=1),
    "l2_normalize-last": Case("l2_normalize", x=ragged([2, 1]), axis=-1, epsilon=0.5),
    "lrn": Case("lrn", input=IMAGE, n=3, k=2.0, alpha=0.3, beta=0.5),
    "lrn-nhwc": Case("lrn", input=normal(1, 2, 2, 6), alpha=0.1, data_format="NHWC"),
    "affine_channel": Case("affine_channel", x=IMAGE, scale=uniform(4), bias=normal(4), act="relu"),
    "affine_channel-nhwc": Case(
        "affine_channel", x=IMAGE, scale=uniform(2), bias=normal(2), data_layout="NHWC"
    ),
    "weight_norm-whole": weight_norm(None),
    "weight_norm-first": weight_norm(0),
    "weight_norm-middle": weight_norm(1),
}
