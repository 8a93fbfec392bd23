from parity.case import Case, normal, ones, op

IMAGE, CLIP = normal(2, 2, 6, 5).batched(), normal(1, 2, 4, 5, 3)
WITH_INDEX = {"Out": "float32", "Mask": "int32"}

WINDOWS = {
    "plain": {"pool_size": 2, "pool_stride": 2},
    "padded": {"pool_size": 3, "pool_stride": 2, "pool_padding": 1},
    "ceil": {"pool_size": [3, 2], "pool_stride": 2, "ceil_mode": True},
    "wide_padding": {"pool_size": 3, "pool_padding": 2},
    "asymmetric": {"pool_size": 3, "pool_stride": 2, "pool_padding": [0, 2, 1, 0]},
    "same": {"pool_size": 3, "pool_stride": 2, "pool_padding": "SAME"},
    "valid": {"pool_size": 3, "pool_padding": "VALID"},
    "overhanging": {"pool_size": 7, "pool_stride": 3},
    "global": {"pool_size": 7, "pool_padding": 1, "global_pooling": True},
    "nhwc": {"pool_size": 2, "pool_stride": 2, "data_format": "NHWC"},
}

CASES = {
    f"pool2d-{kind}_{name}": Case("pool2d", input=IMAGE, pool_type=kind, **options)
    for name, options in WINDOWS.items()
    for kind in ("max", "avg")
}
CASES.update(
    {
        f"pool2d-inclusive_{name}": Case(
            "pool2d", input=IMAGE, pool_type="avg", exclusive=False, **WINDOWS[name]
        )
        for name in ("padded", "ceil", "asymmetric")
    }
)
CASES.update(
    {
        "pool2d-ties": Case("pool2d", input=ones(1, 1, 4, 4), pool_size=2),
        "pool2d-global_ties": Case("pool2d", input=ones(1, 2, 2, 2), global_pooling=True),
        "pool2d-unknown_sides": Case(
            "pool2d", input=IMAGE.but(declared=(-1, 2, -1, -1)), pool_size=2, pool_stride=2
        ),
        "pool3d-max": Case("pool3d", input=CLIP, pool_size=2, pool_stride=2, ceil_mode=True),
        "pool3d-avg": Case("pool3d", input=CLIP, pool_size=3, pool_type="avg", pool_padding=1),
        "pool3d-global_ndhwc": Case(
            "pool3d", input=CLIP, pool_type="avg", global_pooling=True, data_format="NDHWC"
        ),
        "adaptive_pool2d-avg": Case(
            "adaptive_pool2d", input=IMAGE, pool_size=[4, 3], pool_type="avg"
        ),
        "adaptive_pool2d-max": Case("adaptive_pool2d", input=IMAGE, pool_size=[4, 3]),
        "adaptive_pool2d-index": Case(
            "adaptive_pool2d", input=IMAGE, pool_size=2, require_index=True
        ).but(grad=False),
        "adaptive_pool3d-avg": Case("adaptive_pool3d", input=CLIP, pool_size=2, pool_type="avg"),
        "adaptive_pool3d-max": Case("adaptive_pool3d", input=CLIP, pool_size=[3, 2, 2]),
        "max_pool2d_with_index": Case(
            op("max_pool2d_with_index", WITH_INDEX, {"ksize": [3, 3], "paddings": [1, 1]}), X=IMAGE
        ),
    }
)
