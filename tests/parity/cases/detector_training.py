"""Matching, targets, losses and mAP."""

# ruff: noqa: C408
import numpy as np

from parity import reasons
from parity.boxes import boxes, family, regions, rows
from parity.case import Input, fluid, given, integers, normal, ones, op, ragged, uniform

NO_GRAD = {"grad": False}
INFO = given([[40, 48, 1.0], [44, 44, 1.25]]).batched()
MATCHES = given([[1, -1, 0, -1, -1], [-1, -1, -1, 0, -1]], "int32")
OBJECTS = dict(
    gt_boxes=regions([3, 2], 36), is_crowd=rows([3, 2], [0, 1, 0, 0, 0], "int32"), im_info=INFO
)
CLASSES = rows([3, 2], [[1], [2], [2], [1], [2]], "int32")
ANCHORS = dict(
    bbox_pred=normal(2, 24, 4), anchor_box=boxes(24, 4, extent=52), anchor_var=ones(24, 4)
)
MINING = dict(ClsLoss=uniform(2, 5), MatchIndices=MATCHES, MatchDist=uniform(2, 5))
MINED = {"NegIndices": "int32", "UpdatedMatchIndices": "int32"}
YOLO_BOXES = [
    [[0.2, 0.3, 0.3, 0.45], [0.7, 0.6, 0.9, 0.7], [0.5, 0.9, 0.1, 0.1]],
    [[0.0, 0.0, 0.0, 0.0], [0.4, 0.8, 0.5, 0.6], [0.0, 0.0, 0.0, 0.0]],
]
TRUTH = [
    [1, 0, 0.1, 0.1, 0.3, 0.3],
    [1, 1, 0.6, 0.6, 0.8, 0.8],
    [2, 0, 0.3, 0.3, 0.6, 0.5],
    [1, 0, 0.7, 0.1, 1.0, 0.3],
    [3, 0, 0.2, 0.2, 0.4, 0.4],
]
FOUND = [
    [1, 0.3, 0.1, 0.0, 0.3, 0.3],
    [1, 0.7, 0.1, 0.1, 0.3, 0.35],
    [1, 0.9, 0.6, 0.6, 0.8, 0.85],
    [2, 0.8, 0.2, 0.1, 0.4, 0.4],
    [2, 0.1, 0.3, 0.3, 0.6, 0.55],
    [1, 0.8, 0.1, 0.1, 0.3, 0.3],
    [1, 0.2, 0.7, 0.1, 1.9, 0.3],
    [4, 0.6, 0.2, 0.2, 0.4, 0.4],
]


def outlines(rng):
    """Seven star-shaped polygons of five points each."""
    angle = np.sort(rng.uniform(0, 2 * np.pi, (7, 5)), 1)
    spokes = np.stack([np.cos(angle), np.sin(angle)], -1) * rng.uniform(4, 16, (7, 5, 1))
    return (rng.uniform(10, 26, (7, 1, 2)) + spokes).reshape(-1, 2).astype("float32")


def mean_ap(**arguments):
    return fluid.layers.detection.detection_map(**arguments)


def accumulated_map(detect_res, more, label, has_state, **arguments):
    block = fluid.default_main_program().global_block()
    first, second = (
        [
            block.create_var(name=f"{run}_{i}", dtype=t)
            for i, t in enumerate(["int32", "float32", "float32"])
        ]
        for run in ("first", "second")
    )
    mean_ap(detect_res=detect_res, label=label, out_states=first, **arguments)
    total = mean_ap(
        detect_res=more,
        label=label,
        has_state=has_state,
        input_states=first,
        out_states=second,
        **arguments,
    )
    return [total, *second]


CASES = {
    **family("bipartite_match", but=NO_GRAD, dist_matrix=ragged([2, 3], width=5, of=uniform))(
        rest=dict(match_type="per_prediction", dist_threshold=0.6),
        dense=dict(dist_matrix=uniform(4, 3)),
        ties=dict(dist_matrix=given([[0, 1, 1, 0], [1, 1, 1, 0]]), match_type="per_prediction"),
    ),
    **family(
        "target_assign", but=NO_GRAD, input=ragged([2, 1], width=(5, 2)), matched_indices=MATCHES
    )(
        negatives=dict(
            input=ragged([2, 1], width=(1, 1), of=integers, dtype="int32"),
            negative_indices=rows([2, 1], [[1], [4], [0]], "int32"),
            mismatch_value=7,
        )
    ),
    **family(
        op("mine_hard_examples", MINED, {"neg_pos_ratio": 1.5, "neg_dist_threshold": 0.7}),
        "mine",
        **MINING,
    )(ties=dict(ClsLoss=ones(2, 5))),
    **family(
        op("mine_hard_examples", MINED, {"mining_type": "hard_example", "sample_size": 3}),
        "mine-hard",
        LocLoss=uniform(2, 5),
        **MINING,
    )(),
    **family(
        "ssd_loss",
        location=normal(2, 12, 4).batched(),
        confidence=normal(2, 12, 3).batched(),
        gt_box=regions([2, 1]).but(grad=False),
        gt_label=rows([2, 1], [[1], [2], [1]], "int32"),
        prior_box=boxes(12, 4).but(grad=False),
        prior_box_var=uniform(12, 4).but(grad=False),
    )(
        weights=dict(
            loc_loss_weight=2.0, conf_loss_weight=0.5, normalize=False, background_label=2
        ),
        mining=dict(overlap_threshold=0.3, neg_pos_ratio=1.0, neg_overlap=0.25),
        bipartite=dict(match_type="bipartite"),
    ),
    **family(
        "yolov3_loss",
        x=normal(2, 14, 3, 3).batched(),
        gt_box=given(YOLO_BOXES),
        gt_label=integers(2, 3, high=2, dtype="int32"),
        anchors=[3, 3, 8, 12, 20, 16],
        anchor_mask=[1, 2],
        class_num=2,
        ignore_thresh=0.3,
        downsample_ratio=8,
    )(
        scores=dict(gt_score=uniform(2, 3), use_label_smooth=False, scale_x_y=1.3),
        empty=dict(gt_box=given(np.zeros((2, 3, 4)))),
    ),
    **family(
        "sigmoid_focal_loss",
        x=normal(4, 3),
        label=given([[0], [3], [-1], [1]], "int32"),
        fg_num=given([2], "int32"),
    )(gamma=dict(gamma=0.5, alpha=0.6, fg_num=given([0], "int32"))),
    **family(
        "rpn_target_assign", cls_logits=normal(2, 24, 1), use_random=False, **ANCHORS, **OBJECTS
    )(
        sampled=dict(rpn_batch_size_per_im=8, rpn_fg_fraction=0.3, rpn_positive_overlap=0.35),
        straddle=dict(rpn_straddle_thresh=-1.0),
        both=dict(but=NO_GRAD, rpn_negative_overlap=0.6, rpn_straddle_thresh=2.0),
    ),
    **family(
        "retinanet_target_assign",
        cls_logits=normal(2, 24, 2),
        gt_labels=CLASSES,
        num_classes=2,
        **ANCHORS,
        **OBJECTS,
    )(overlaps=dict(positive_overlap=0.3, negative_overlap=0.2)),
    **family(
        "generate_proposal_labels",
        rpn_rois=regions([8, 7], 44),
        gt_classes=CLASSES,
        class_nums=3,
        use_random=False,
        **OBJECTS,
    )(
        sampled=dict(
            batch_size_per_im=6, fg_fraction=0.5, fg_thresh=0.4, bg_thresh_lo=0.1, bg_thresh_hi=0.35
        ),
        agnostic=dict(is_cls_agnostic=True, class_nums=2, bbox_reg_weights=[1.0, 1.0, 2.0, 2.0]),
        cascade=dict(is_cascade_rcnn=True, fg_fraction=0.01),
    ),
    **family(
        "generate_mask_labels",
        im_info=INFO,
        gt_classes=CLASSES,
        is_crowd=OBJECTS["is_crowd"],
        gt_segms=Input(outlines, lengths=([3, 2], [2, 1, 1, 1, 2], [5] * 7)).batched(),
        rois=regions([4, 3], 40),
        labels_int32=rows([4, 3], [[1], [2], [0], [2], [0], [1], [2]], "int32"),
        num_classes=3,
        resolution=14,
    )(background=dict(labels_int32=rows([4, 3], [[1], [0], [0], [0], [0], [0], [0]], "int32"))),
    **family(
        mean_ap,
        "detection_map",
        NO_GRAD,
        detect_res=rows([5, 3], FOUND),
        label=rows([3, 2], TRUTH),
        class_num=5,
    )(
        eleven=dict(ap_version="11point", overlap_threshold=0.7),
        easy=dict(evaluate_difficult=False),
        unmarked=dict(label=rows([3, 2], np.delete(TRUTH, 1, 1)), evaluate_difficult=False),
        no_objects=dict(label=rows([5, 0], TRUTH)),
        no_detections=dict(detect_res=rows([8, 0], FOUND)),
    ),
    **family(
        accumulated_map,
        "detection_map-state",
        {"grad": False, "shapes": reasons.UNDECLARED},
        detect_res=rows([5, 3], FOUND),
        more=rows([2, 2], FOUND[1::2]),
        label=rows([3, 2], TRUTH),
        class_num=5,
        has_state=given([1], "int32"),
    )(reset=dict(has_state=given([0], "int32"))),
}
