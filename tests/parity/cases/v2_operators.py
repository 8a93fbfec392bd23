"""`paddle.vision.ops`, `paddle.text` and `paddle.incubate`."""

import functools

import paddle

from parity import reasons
from parity.boxes import boxes
from parity.case import Case, given, integers, normal, uniform

CASES = {}


def add(name, grad=True, **arguments):
    def call(**fed):
        return functools.reduce(getattr, name.split("-")[0].split("."), paddle)(**fed)

    CASES[name] = Case(call, **arguments).but(
        grad=grad, names=reasons.LATER_NAMES, shapes=reasons.KNOWN_OTHERWISE
    )


def counts(*values):
    return given(values, "int32")


def fixed(values):
    return values.but(grad=False)


REGIONS = {
    "x": normal(2, 12, 6, 8),
    "boxes": fixed(boxes(3, 4, extent=7)),
    "boxes_num": counts(2, 1),
}
add("vision.ops.roi_align", output_size=(2, 3), spatial_scale=0.9, **REGIONS)
add("vision.ops.roi_align-plain", output_size=2, sampling_ratio=2, aligned=False, **REGIONS)
add("vision.ops.roi_pool", output_size=(2, 3), spatial_scale=0.9, **REGIONS)
DEFORMED = {"x": normal(2, 4, 5, 5), "bias": normal(2), "padding": 1, "stride": 2}
add("vision.ops.deform_conv2d", offset=normal(2, 18, 3, 3), weight=normal(2, 4, 3, 3), **DEFORMED)
add(
    "vision.ops.deform_conv2d-mask",
    offset=normal(2, 36, 3, 3),
    mask=uniform(2, 18, 3, 3),
    weight=normal(2, 2, 3, 3),
    groups=2,
    deformable_groups=2,
    **DEFORMED,
)
HEAD = {"x": normal(2, 14, 3, 3), "class_num": 2, "downsample_ratio": 8}
add(
    "vision.ops.yolo_box",
    False,
    img_size=counts([24, 24], [30, 20]),
    anchors=[4, 5, 9, 7],
    conf_thresh=0.3,
    scale_x_y=1.1,
    **HEAD,
)
add(
    "vision.ops.yolo_loss",
    gt_box=fixed(uniform(2, 1, 4, high=0.6)),
    gt_label=integers(2, 1, high=2, dtype="int32"),
    anchors=[4, 5, 9, 7, 15, 12],
    anchor_mask=[1, 2],
    ignore_thresh=0.5,
    **HEAD,
)
add(
    "vision.ops.matrix_nms",
    False,
    bboxes=boxes(2, 9, 4),
    scores=uniform(2, 3, 9),
    score_threshold=0.3,
    post_threshold=0.2,
    nms_top_k=6,
    keep_top_k=8,
    return_index=True,
)
add(
    "vision.ops.generate_proposals",
    False,
    scores=uniform(2, 2, 2, 3),
    bbox_deltas=normal(2, 8, 2, 3),
    img_size=given([[40, 48], [44, 44]]),
    anchors=boxes(2, 3, 2, 4, extent=50),
    variances=uniform(2, 3, 2, 4, high=0.4),
    post_nms_top_n=5,
    return_rois_num=True,
)
add(
    "vision.ops.distribute_fpn_proposals",
    False,
    fpn_rois=boxes(7, 4, extent=90),
    min_level=2,
    max_level=3,
    refer_level=3,
    refer_scale=24,
    rois_num=counts(3, 4),
)
add(
    "vision.ops.prior_box",
    False,
    input=normal(1, 1, 2, 3),
    image=normal(1, 1, 16, 24),
    min_sizes=[4.0],
    max_sizes=[9.0],
    aspect_ratios=[2.0],
    flip=True,
)
add(
    "vision.ops.box_coder",
    False,
    prior_box=boxes(3, 4),
    prior_box_var=[0.1, 0.1, 0.2, 0.2],
    target_box=boxes(2, 4),
)
for tagged in (True, False):
    add(
        f"text.viterbi_decode-{tagged}",
        False,
        potentials=normal(3, 4, 5),
        transition_params=normal(5, 5),
        lengths=given([4, 1, 3], "int64"),
        include_bos_eos_tag=tagged,
    )
for kind in ("sum", "mean", "max", "min"):
    add(f"incubate.segment_{kind}", data=normal(5, 3), segment_ids=counts(0, 0, 2, 2, 2))
    add(
        f"incubate.graph_send_recv-{kind}",
        x=normal(4, 3),
        src_index=counts(0, 1, 2, 0),
        dst_index=counts(1, 2, 1, 0),
        pool_type=kind,
    )
add("incubate.segment_max-ties", data=given([[1, 2], [1, 0]]), segment_ids=counts(0, 0))
for name in ("matrix_nms", "generate_proposals"):
    CASES[f"vision.ops.{name}"].but(lods=reasons.KEPT_LOD)
