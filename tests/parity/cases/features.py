from parity import reasons
from parity.case import Case, fluid, given, integers, normal, ones, ragged, uniform

WORDS = ragged([2, 0, 3], width=1, of=integers)

IMAGE = normal(2, 4, 4, 2).batched()
TAGS = given([[1], [2], [3], [1], [4]], "int64").but(lengths=[[2, 1, 2]], declared=(-1, 1))
SLOTS = given([[1, 0.5, 0, 0], [0, 0.3, 2, 0.1], [3, -1, 1, 0.7]])


def data_norm(x, **options):
    """Its sums are kept as they start: random ones could be negative."""
    starts = {"batch_size": 4.0, "batch_sum": 1.0, "batch_square": 9.0, "scale_w": 2.0, "bias": 0.5}
    y = fluid.layers.data_norm(x, param_attr=starts, **options)
    for parameter in fluid.default_main_program().all_parameters():
        parameter.trainable = False
    return y


def filtered(ins, wanted, **options):
    tags = given(wanted, "int64")
    return Case(
        lambda **given: fluid.layers.filter_by_instag(**given)[0],
        ins=ins,
        ins_tag=TAGS,
        filter_tag=tags,
        **options,
    )


CASES = {
    "embedding": Case("embedding", input=WORDS, size=[5, 3]),
    "embedding-sparse": Case("embedding", input=integers(2, 3, 1), size=[5, 3], is_sparse=True),
    "embedding-padding": Case(
        "embedding", input=given([[4], [1], [4]], "int64"), size=[5, 3], padding_idx=-1
    ),
    "embedding_v2": Case("fluid.embedding", input=integers(2, 3).batched(), size=[5, 3]),
    "embedding_v2-lod": Case(
        "fluid.embedding", input=ragged([2, 3], width=(), of=integers), size=[5, 2], padding_idx=0
    ),
    "dropout-test": Case("dropout", x=ragged([2, 1]), dropout_prob=0.3, is_test=True).but(
        grad=False
    ),
    "dropout-upscale_test": Case(
        "dropout",
        x=normal(2, 3),
        dropout_prob=0.3,
        is_test=True,
        dropout_implementation="upscale_in_train",
    ).but(grad=False),
    "dropout-all": Case(
        "dropout", x=normal(2, 3), dropout_prob=1.0, dropout_implementation="upscale_in_train"
    ),
    "temporal_shift": Case("temporal_shift", x=normal(6, 8, 2, 2).batched(), seg_num=3),
    "temporal_shift-uneven": Case(
        "temporal_shift", x=normal(2, 10, 1, 2), seg_num=2, shift_ratio=0.35
    ),
    "prelu-all": Case("prelu", x=given([[-1, 0, 2]]), mode="all"),
    "prelu-channel": Case("prelu", x=IMAGE, mode="channel"),
    "prelu-element": Case("prelu", x=IMAGE, mode="element"),
    "maxout": Case("maxout", x=IMAGE, groups=2),
    "maxout-nhwc": Case("maxout", x=normal(2, 2, 2, 6), groups=3, axis=-1),
    "maxout-ties": Case("maxout", x=ones(1, 4, 2, 2), groups=2),
    "pad2d": Case("pad2d", input=IMAGE, paddings=[1, 0, 2, 3], pad_value=0.5),
    "pad2d-reflect": Case("pad2d", input=IMAGE, paddings=[1, 2, 0, 1], mode="reflect"),
    "pad2d-edge_nhwc": Case(
        "pad2d", input=IMAGE, paddings=[1, 2, 0, 1], mode="edge", data_format="NHWC"
    ),
    "pad2d-tensor": Case("pad2d", input=IMAGE, paddings=given([1, 0, 2, 1], "int32")).but(
        shapes=reasons.MISDECLARED
    ),
    "pixel_shuffle": Case("pixel_shuffle", x=normal(2, 8, 2, 3).batched(), upscale_factor=2),
    "space_to_depth": Case("space_to_depth", x=normal(2, 8, 4, 2), blocksize=2),
    "shuffle_channel": Case("shuffle_channel", x=normal(2, 6, 2, 2).batched(), group=2).but(
        grad=False
    ),
    "shuffle_channel-square": Case("shuffle_channel", x=IMAGE, group=2),
    "unfold": Case("unfold", x=IMAGE, kernel_sizes=2),
    "unfold-padded": Case(
        "unfold", x=IMAGE, kernel_sizes=[2, 1], strides=[2, 1], paddings=[1, 0, 2, 1], dilations=2
    ),
    "bilinear_tensor_product": Case(
        "bilinear_tensor_product",
        x=normal(3, 2).batched(),
        y=normal(3, 4).batched(),
        size=5,
        act="tanh",
    ),
    "add_position_encoding": Case(
        "add_position_encoding", input=normal(2, 3, 6), alpha=0.5, beta=2.0
    ),
    "add_position_encoding-lod": Case(
        "add_position_encoding", input=ragged([3, 2], width=2), alpha=1.0, beta=1.0
    ),
    "fsp_matrix": Case("fsp_matrix", x=IMAGE, y=normal(2, 3, 4, 2).batched()),
    "similarity_focus": Case(
        "similarity_focus", input=normal(2, 3, 4, 3), axis=1, indexes=[0, 2]
    ).but(grad=False),
    "similarity_focus-last": Case(
        "similarity_focus", input=normal(2, 3, 4, 3), axis=3, indexes=[1]
    ).but(grad=False),
    "continuous_value_model": Case(
        "continuous_value_model",
        input=ragged([2, 1], width=4, of=uniform),
        cvm=uniform(2, 2).but(grad=False),
    ).but(names=reasons.UNNAMED),
    "continuous_value_model-dropped": Case(
        "continuous_value_model",
        input=uniform(3, 4),
        cvm=uniform(3, 2).but(grad=False),
        use_cvm=False,
    ).but(names=reasons.UNNAMED),
    "data_norm": Case(data_norm, x=SLOTS).but(names=reasons.UNNAMED),
    "data_norm-slots": Case(data_norm, x=SLOTS, slot_dim=2, enable_scale_and_shift=True).but(
        names=reasons.UNNAMED
    ),
    "filter_by_instag": filtered(ragged([2, 1, 3]), [1], is_lod=True),
    "filter_by_instag-rows": filtered(normal(3, 2), [3, 4], is_lod=False),
    "filter_by_instag-none": filtered(normal(3, 2), [9], is_lod=False, out_val_if_empty=7).but(
        grad=False
    ),
    "nets_simple_img_conv_pool": Case(
        "fluid.nets.simple_img_conv_pool",
        input=normal(2, 2, 6, 6),
        num_filters=3,
        filter_size=3,
        pool_size=2,
        pool_stride=2,
        act="relu",
    ),
    "nets_img_conv_group": Case(
        "fluid.nets.img_conv_group",
        input=IMAGE,
        conv_num_filter=[3, 2],
        pool_size=2,
        conv_act="relu",
        conv_with_batchnorm=[True, False],
    ).but(tolerance=1e-3),
    "nets_sequence_conv_pool": Case(
        "fluid.nets.sequence_conv_pool",
        input=ragged([3, 2]),
        num_filters=2,
        filter_size=3,
        pool_type="sqrt",
    ),
    "nets_glu": Case("fluid.nets.glu", input=IMAGE, dim=1),
    "nets_scaled_dot_product_attention": Case(
        "fluid.nets.scaled_dot_product_attention",
        queries=normal(2, 3, 4),
        keys=normal(2, 5, 4),
        values=normal(2, 5, 6),
    ),
    "nets_scaled_dot_product_attention-heads": Case(
        "fluid.nets.scaled_dot_product_attention",
        queries=normal(2, 3, 4),
        keys=normal(2, 5, 4),
        values=normal(2, 5, 6),
        num_heads=2,
    ).but(names=reasons.OTHER_STEPS),
}
