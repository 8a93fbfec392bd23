from parity.case import Case, normal, ragged

IMAGE = normal(3, 4, 3, 2).batched()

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
}
