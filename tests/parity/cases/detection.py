"""Priors, box coding, suppression, proposals and RoI pooling."""

# ruff: noqa: C408
import numpy as np

from parity import reasons
from parity.boxes import boxes, family, quadrilaterals, regions, rows
from parity.case import given, normal, ones, op, ragged, uniform

NO_GRAD = {"grad": False}
IMAGE, MAP = normal(1, 1, 20, 30).batched(), normal(1, 2, 2, 3).batched()
INFO = given([[40, 48, 1.0], [36, 44, 2.0]]).batched()
SCORED = dict(bboxes=boxes(2, 9, 4).batched(), scores=uniform(2, 3, 9).batched())
LIMITS = dict(score_threshold=0.3, nms_top_k=-1, keep_top_k=-1)
PER_CLASS = dict(bboxes=ragged([5, 4], width=(3, 4), of=boxes), scores=ragged([5, 4], of=uniform))
PIXELS = dict(bboxes=boxes(2, 9, 4, extent=6).batched(), normalized=False)
POLYGONS = dict(bboxes=quadrilaterals(2, 9, 8).batched(), normalized=False)
SECOND_EMPTY = given(np.linspace(0.9, 0.35, 27).reshape(1, 3, 9) * [[[1]], [[0]]])
FEATURES = dict(input=normal(3, 2, 6, 8).batched(), rois=regions([2, 0, 1], 7))
GRID = dict(pooled_height=2, pooled_width=3)
SQUARE = dict(pooled_height=2, pooled_width=2)
ODD_ROIS = dict(
    rois=rows([2, 1, 1], [[-3, -2, 4.5, 2.5], [5, 3, 12, 9], [2, 2, 2, 2], [20, 20, 24, 25]])
)
BY_OFFSETS = dict(rois=boxes(3, 4, extent=7), rois_lod=given([0, 2, 2, 3], "int64"))
DECODE = dict(code_type="decode_center_size", target_box=normal(2, 3, 4))


SENSITIVE = op(
    "deformable_psroi_pooling",
    {"Output": "float32", "TopCount": None},
    dict(
        GRID,
        no_trans=False,
        spatial_scale=1.0,
        output_dim=2,
        group_size=[2, 3],
        part_size=[2, 2],
        sample_per_part=2,
        trans_std=0.1,
    ),
)

CASES = {
    **family("prior_box", input=MAP, image=IMAGE, min_sizes=[4.0])(
        ratios=dict(
            min_sizes=[4, 9], max_sizes=[8.0, 16.0], aspect_ratios=[2, 1, 0.5, 3], flip=True
        ),
        order=dict(max_sizes=[8.0], aspect_ratios=[2], min_max_aspect_ratios_order=True),
        steps=dict(steps=[7, 12], offset=0.1, clip=True, variance=[1.0, 2.0, 3.0, 4.0], name="p"),
    ),
    **family(
        "density_prior_box",
        input=MAP,
        image=IMAGE,
        densities=[3, 1],
        fixed_sizes=[4, 16],
        fixed_ratios=[1, 2],
    )(flat=dict(flatten_to_2d=True, clip=True, steps=[16, 15], offset=0.8)),
    **family(
        "anchor_generator",
        input=MAP,
        anchor_sizes=[32, 64],
        aspect_ratios=[0.5, 1, 2],
        stride=[16, 16],
    )(stride=dict(stride=[8, 5], offset=0.25, anchor_sizes=20)),
    **family(
        "multi_box_head",
        inputs=[normal(2, 2, size, size).batched() for size in (3, 2, 1)],
        image=IMAGE,
        base_size=20,
        num_classes=2,
        aspect_ratios=[[2.0], 3.0, []],
        min_ratio=20,
        max_ratio=90,
    )(
        sizes=dict(
            min_sizes=[3, [4, 5], 6], max_sizes=[[], [7.0, 8.0], 9.0], steps=[4, 8, 16], clip=True
        ),
        kernel=dict(kernel_size=3, pad=1, flip=False, step_w=[3, 5, 7], step_h=[4, 6, 8]),
        one=dict(inputs=[MAP], aspect_ratios=[2.0], min_sizes=[3], max_sizes=[5.0]),
    ),
    **family("iou_similarity", but=NO_GRAD, x=regions([2, 0, 1]), y=boxes(4, 4))(
        pixels=dict(x=boxes(3, 4, extent=9), y=boxes(2, 4, extent=20), box_normalized=False),
        flat=dict(x=given([[0, 0, 0, 0], [0, 0, 1, 1]]), y=given([[0, 0, 0, 0], [1, 0, 2, 1]])),
    ),
    **family(
        "box_coder",
        but=NO_GRAD,
        prior_box=boxes(3, 4),
        prior_box_var=uniform(3, 4),
        target_box=regions([2, 0, 2]),
    )(
        pixels=dict(box_normalized=False, prior_box_var=[0.1, 0.1, 0.2, 0.2]),
        decode=DECODE,
        decode_pixels=dict(DECODE, box_normalized=False, prior_box_var=[0.1, 0.1, 0.2, 0.2]),
        decode_rows=dict(DECODE, prior_box=regions([1, 1]), prior_box_var=uniform(2, 4), axis=1),
    ),
    **family("box_clip", but=NO_GRAD, input=regions([2, 3], 60), im_info=INFO)(
        classes=dict(input=ragged([2, 1], width=(2, 4), of=uniform, low=-9, high=60))
    ),
    **family(
        "box_decoder_and_assign",
        but=NO_GRAD,
        prior_box=regions([2, 2], 20),
        prior_box_var=uniform(4),
        target_box=ragged([2, 2], width=12),
        box_score=ragged([2, 2], of=uniform),
        box_clip=0.3,
    )(
        ties=dict(box_score=ones(4, 3)),
        background=dict(box_score=ones(4, 1), target_box=normal(4, 4)),
    ),
    **family("polygon_box_transform", but=NO_GRAD, input=normal(2, 4, 2, 3))(),
    **family("multiclass_nms", **SCORED, **LIMITS)(
        top=dict(nms_top_k=4, keep_top_k=5, background_label=-1, nms_threshold=0.5),
        eta=dict(nms_threshold=0.7, nms_eta=0.7, background_label=1),
        pixels=PIXELS,
        polygons=POLYGONS,
        ties=dict(scores=ones(2, 3, 9), nms_top_k=6, keep_top_k=3),
        nothing=dict(score_threshold=0.99),
        one_empty=dict(scores=SECOND_EMPTY),
        per_class=PER_CLASS,
        per_class_top=dict(PER_CLASS, keep_top_k=3, nms_threshold=0.6),
    ),
    **family(
        "fluid.contrib.multiclass_nms2", "multiclass_nms2", return_index=True, **SCORED, **LIMITS
    )(nothing=dict(score_threshold=0.99), per_class=PER_CLASS, plain=dict(return_index=False)),
    **family("matrix_nms", post_threshold=0.25, **SCORED, **LIMITS)(
        gaussian=dict(
            use_gaussian=True, gaussian_sigma=1.5, return_index=True, background_label=-1
        ),
        top=dict(PIXELS, nms_top_k=4, keep_top_k=5),
        nothing=dict(score_threshold=0.99, return_index=True),
    ),
    **family("locality_aware_nms", bboxes=SCORED["bboxes"], scores=uniform(2, 1, 9), **LIMITS)(
        polygons=dict(POLYGONS, keep_top_k=3), nothing=dict(score_threshold=99.0)
    ),
    **family(
        "detection_output",
        loc=normal(2, 6, 4).batched(),
        scores=normal(2, 6, 3).batched(),
        prior_box=boxes(6, 4),
        prior_box_var=uniform(6, 4, high=0.2),
    )(
        index=dict(
            return_index=True, nms_threshold=0.5, keep_top_k=4, nms_top_k=5, score_threshold=0.2
        )
    ),
    **family(
        "retinanet_detection_output",
        bboxes=[uniform(2, n, 4, low=-0.3, high=0.3).batched() for n in (6, 3)],
        scores=[uniform(2, n, 2).batched() for n in (6, 3)],
        anchors=[boxes(n, 4, extent=50) for n in (6, 3)],
        im_info=INFO,
        score_threshold=0.4,
    )(top=dict(nms_top_k=4, keep_top_k=3, nms_threshold=0.6)),
    **family(
        "yolo_box",
        but=NO_GRAD,
        x=normal(2, 14, 3, 3).batched(),
        img_size=given([[60, 90], [50, 40]], "int32").batched(),
        anchors=[10, 13, 30, 20],
        class_num=2,
        conf_thresh=0.4,
        downsample_ratio=8,
    )(scaled=dict(clip_bbox=False, scale_x_y=1.2)),
    **family(
        "generate_proposals",
        scores=uniform(2, 2, 2, 3).batched(),
        bbox_deltas=normal(2, 8, 2, 3).batched(),
        im_info=INFO,
        anchors=boxes(2, 3, 2, 4, extent=50),
        variances=uniform(2, 3, 2, 4, high=0.4),
    )(
        top=dict(
            pre_nms_top_n=8,
            post_nms_top_n=3,
            return_rois_num=True,
            but={"shapes": reasons.UNDECLARED},
        ),
        size=dict(min_size=9.0, nms_thresh=0.8, eta=0.6),
        unsuppressed=dict(nms_thresh=0.0, post_nms_top_n=3),
        nothing=dict(min_size=500.0),
    ),
    **family(
        "distribute_fpn_proposals",
        but=NO_GRAD,
        fpn_rois=regions([4, 3], 100),
        min_level=2,
        max_level=5,
        refer_level=4,
        refer_scale=40,
    )(edges=dict(fpn_rois=rows([3], [[0, 0, 39, 39], [0, 0, 19, 19], [9, 9, 2, 2]]))),
    **family(
        "collect_fpn_proposals",
        multi_rois=[regions([2, 2]), regions([1, 2])],
        multi_scores=[ragged(lengths, width=1) for lengths in ([2, 2], [1, 2])],
        min_level=2,
        max_level=3,
        post_nms_top_n=5,
    )(all=dict(post_nms_top_n=50)),
    **family("roi_pool", **FEATURES, **GRID)(
        scale=dict(spatial_scale=0.5),
        edges=ODD_ROIS,
        ties=dict(input=ones(3, 2, 6, 8)),
        offsets=BY_OFFSETS,
    ),
    **family("roi_align", **FEATURES, **GRID)(
        samples=dict(spatial_scale=0.7, sampling_ratio=2), edges=ODD_ROIS, offsets=BY_OFFSETS
    ),
    **family("prroi_pool", **FEATURES, **GRID)(
        edges=dict(ODD_ROIS, spatial_scale=0.8, but=NO_GRAD),
        outside=dict(rois=regions([2, 0, 1], 14), spatial_scale=0.8),
        counts=dict(
            input=normal(3, 2, 6, 8),
            rois=boxes(3, 4, extent=7),
            batch_roi_nums=given([2, 0, 1], "int64"),
        ),
    ),
    **family(
        "psroi_pool",
        input=normal(3, 12, 6, 8),
        rois=FEATURES["rois"],
        output_channels=2,
        spatial_scale=1.0,
        **GRID,
    )(edges=dict(ODD_ROIS, spatial_scale=0.5)),
    **family(
        "deformable_roi_pooling", trans=normal(3, 2, 2, 2), sample_per_part=2, **FEATURES, **SQUARE
    )(
        # Fluid's gradient reads the wrong shifts unless the parts are square.
        oblong=dict(GRID, trans=normal(3, 2, 2, 3), but=NO_GRAD),
        fixed=dict(no_trans=True, spatial_scale=0.5),
        parts=dict(trans=normal(3, 4, 1, 1), part_size=[1, 1], trans_std=0.3),
        edges=dict(ODD_ROIS, trans=normal(4, 2, 2, 2), but=NO_GRAD),
    ),
    **family(
        SENSITIVE,
        "deformable_psroi_pooling",
        Input=normal(3, 12, 6, 8),
        ROIs=FEATURES["rois"],
        Trans=normal(3, 4, 2, 2),
    )(),
    **family(
        "roi_perspective_transform",
        input=normal(2, 2, 8, 9),
        rois=ragged([2, 1], width=8, of=quadrilaterals),
        transformed_height=4,
        transformed_width=6,
    )(scale=dict(spatial_scale=1.5), upright=dict(rois=rows([1, 0], [[1, 1, 6, 1, 6, 4, 1, 4]]))),
}
