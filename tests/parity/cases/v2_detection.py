"""The detection operators and attributes that Paddle 2 added."""

# ruff: noqa: C408
from parity import reasons
from parity.boxes import boxes, regions, rows
from parity.case import Case, given, normal, op, uniform


def case(op_type, outputs, attrs, grad=False, lods=True, **slots):
    return Case(op(op_type, outputs, attrs), **slots).but(
        grad=grad, shapes=reasons.KNOWN_OTHERWISE, lods=lods
    )


def counts(*values):
    return given(values, "int32")


NMS = dict(score_threshold=0.3, nms_top_k=6, keep_top_k=8, background_label=-1)
DETECTIONS = {"Out": "float32", "Index": "int32"}
SCORED = dict(BBoxes=boxes(2, 9, 4), Scores=uniform(2, 3, 9))
REGIONS = dict(X=normal(3, 2, 6, 8), ROIs=boxes(3, 4, extent=7), RoisNum=counts(2, 0, 1))
GRID = dict(pooled_height=2, pooled_width=3)
RPN = dict(
    Scores=uniform(2, 2, 2, 3),
    BboxDeltas=normal(2, 8, 2, 3),
    Anchors=boxes(2, 3, 2, 4, extent=50),
    Variances=uniform(2, 3, 2, 4, high=0.4),
)
PROPOSALS = {"RpnRois": "float32", "RpnRoiProbs": "float32", "RpnRoisNum": "int32"}
PROPOSE = dict(pre_nms_topN=10, post_nms_topN=5, nms_thresh=0.5, min_size=9.0, eta=1.0)
INFO = given([[40, 48, 1.0], [44, 44, 1.25]])
SAMPLED = dict.fromkeys(
    ["Rois", "BboxTargets", "BboxInsideWeights", "BboxOutsideWeights"], "float32"
)

CASES = {
    "multiclass_nms3": case(
        "multiclass_nms3",
        dict(DETECTIONS, NmsRoisNum="int32"),
        NMS,
        lods=reasons.KEPT_LOD,
        **SCORED,
    ),
    "multiclass_nms3-counts": case(
        "multiclass_nms3",
        dict(DETECTIONS, NmsRoisNum="int32"),
        NMS,
        lods=reasons.KEPT_LOD,
        BBoxes=boxes(9, 3, 4),
        Scores=uniform(9, 3),
        RoisNum=counts(5, 0, 4),
    ),
    "matrix_nms": case(
        "matrix_nms", dict(DETECTIONS, RoisNum="int32"), NMS, lods=reasons.KEPT_LOD, **SCORED
    ),
    "yolo_box": case(
        "yolo_box",
        {"Boxes": "float32", "Scores": "float32"},
        dict(
            anchors=[10, 13, 30, 20],
            class_num=2,
            conf_thresh=0.4,
            iou_aware=True,
            iou_aware_factor=0.3,
        ),
        X=normal(2, 16, 2, 3),
        ImgSize=counts([60, 90], [50, 40]),
    ),
    "roi_align": case("roi_align", None, dict(GRID, aligned=True), True, **REGIONS),
    "roi_pool": case("roi_pool", {"Out": "float32", "Argmax": None}, GRID, True, **REGIONS),
    "psroi_pool": case("psroi_pool", None, dict(output_channels=2), True, **REGIONS),
    "generate_proposals": case("generate_proposals", PROPOSALS, PROPOSE, ImInfo=INFO, **RPN),
    **{
        f"generate_proposals_v2-{name}": case(
            "generate_proposals_v2",
            PROPOSALS,
            dict(PROPOSE, **changes),
            lods=reasons.KEPT_LOD,
            ImShape=given([[40, 48], [36, 30]]),
            **RPN,
        )
        for name, changes in dict(
            pixels={}, points={"pixel_offset": False}, nothing={"min_size": 99.0}
        ).items()
    },
    "distribute_fpn_proposals": case(
        "distribute_fpn_proposals",
        {
            "MultiFpnRois": ["float32"] * 2,
            "RestoreIndex": "int32",
            "MultiLevelRoIsNum": ["int32"] * 2,
        },
        dict(min_level=3, max_level=4, refer_level=4, refer_scale=38, pixel_offset=False),
        FpnRois=boxes(7, 4, extent=100),
        RoisNum=counts(4, 3),
    ),
    "collect_fpn_proposals": case(
        "collect_fpn_proposals",
        {"FpnRois": "float32", "RoisNum": "int32"},
        dict(post_nms_topN=5),
        MultiLevelRois=[boxes(4, 4), boxes(3, 4)],
        MultiLevelScores=[uniform(4, 1), uniform(3, 1)],
        MultiLevelRoIsNum=[counts(2, 2), counts(1, 2)],
    ),
    "generate_proposal_labels": case(
        "generate_proposal_labels",
        dict(SAMPLED, LabelsInt32="int32", MaxOverlapWithGT="float32"),
        dict(
            batch_size_per_im=16,
            fg_fraction=0.25,
            fg_thresh=0.4,
            bg_thresh_hi=0.4,
            bg_thresh_lo=0.0,
            bbox_reg_weights=[0.1, 0.1, 0.2, 0.2],
            class_nums=3,
            use_random=False,
            is_cascade_rcnn=True,
        ),
        RpnRois=regions([3, 2], 44),
        GtClasses=rows([2, 1], [[1], [2], [2]], "int32"),
        IsCrowd=rows([2, 1], [[0], [0], [0]], "int32"),
        GtBoxes=regions([2, 1], 36),
        ImInfo=INFO,
        MaxOverlap=given([1.0, 0.4, 0.2, 0.5, 1.0]),
    ),
}
