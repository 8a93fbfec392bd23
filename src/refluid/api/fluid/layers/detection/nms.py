"""Final detections: a sequence for each image, of rows (label, score, x1, y1, x2, y2)."""

from collections.abc import Sequence
from typing import Any

from refluid.api.fluid.layers.detection.boxes import box_coder
from refluid.api.fluid.layers.detection.priors import constants
from refluid.build.math.activation import softmax
from refluid.build.support import layer_name, stopped
from refluid.build.tensor.shaping import transpose
from refluid.ir import Variable, emit
from refluid.ops.detection import mean_ap, proposals
from refluid.ops.detection import nms as ops

__all__ = [
    "detection_map",
    "detection_output",
    "locality_aware_nms",
    "matrix_nms",
    "multiclass_nms",
    "multiclass_nms2",
    "retinanet_detection_output",
]


def multiclass_nms(
    bboxes: Variable,
    scores: Variable,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1.0,
    background_label: int = 0,
    name: str | None = None,
) -> Variable:
    """Drop each box that overlaps a better one of its class. A batch with none left gives [[-1]].

    Takes boxes [N, M, 4] with scores [N, classes, M], or sequences of boxes [M, classes, 4] with
    scores [M, classes].

    Args:
        score_threshold: the least score of a box that takes part.
        nms_top_k: the most boxes of a class that take part.
        keep_top_k: the most boxes that an image keeps.
        nms_threshold: the most intersection over union that two kept boxes have.
        normalized: the boxes are not in whole pixels.
        nms_eta: below 1, a factor that lowers that after each kept box.
        background_label: the class to leave out, or -1.

    Returns:
        A sequence for each image, of rows (class, score, x1, y1, x2, y2).
    """
    return stopped(emit(ops.multiclass_nms, **locals()))


def multiclass_nms2(
    bboxes: Variable,
    scores: Variable,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1.0,
    background_label: int = 0,
    return_index: bool = False,
    name: str | None = None,
) -> Variable | tuple[Variable, ...]:
    """`multiclass_nms` that can also say which box each row is, and gives no row for no detection."""
    arguments = dict(locals())
    del arguments["return_index"]
    results = constants(ops.multiclass_nms2, **arguments)
    return results if return_index else results[0]


def locality_aware_nms(
    bboxes: Variable,
    scores: Variable,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1.0,
    background_label: int = -1,
    name: str | None = None,
) -> Variable:
    """`multiclass_nms` for one class, after merging overlapping neighbours by their scores."""
    return stopped(emit(ops.locality_aware_nms, **locals()))


def matrix_nms(
    bboxes: Variable,
    scores: Variable,
    score_threshold: float,
    post_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2.0,
    background_label: int = 0,
    normalized: bool = True,
    return_index: bool = False,
    name: str | None = None,
) -> Variable | tuple[Variable, ...]:
    """Lower the score of each box that overlaps a better one, and keep those above `post_threshold`."""
    arguments = dict(locals())
    del arguments["return_index"]
    results = constants(ops.matrix_nms, **arguments)
    return results[:2] if return_index else results[0]


def detection_output(
    loc: Variable,
    scores: Variable,
    prior_box: Variable,
    prior_box_var: Variable | Sequence[float] | None,
    background_label: int = 0,
    nms_threshold: float = 0.3,
    nms_top_k: int = 400,
    keep_top_k: int = 200,
    score_threshold: float = 0.01,
    nms_eta: float = 1.0,
    return_index: bool = False,
) -> Variable | tuple[Variable, ...]:
    """SSD's detections, from offsets [N, P, 4] and class logits [N, P, classes].

    Args:
        prior_box, prior_box_var: the priors and their variances, [P, 4].
        background_label: the class to leave out, or -1.
        nms_threshold: the most intersection over union that two kept boxes have.
        nms_top_k: the most boxes of a class that take part.
        keep_top_k: the most boxes that an image keeps.
        score_threshold: the least score of a box that takes part.
        nms_eta: below 1, a factor that lowers that after each kept box.
        return_index: also give each row's index among the priors of the batch.

    Returns:
        A sequence for each image, of rows (class, score, x1, y1, x2, y2).
    """
    boxes = box_coder(prior_box, prior_box_var, loc, "decode_center_size")
    by_class = stopped(transpose(softmax(scores), [0, 2, 1]))
    limits = score_threshold, nms_top_k, keep_top_k, nms_threshold
    options: dict[str, Any] = {
        "nms_eta": nms_eta,
        "background_label": background_label,
        "name": layer_name("detection_output"),
    }
    if return_index:
        return multiclass_nms2(boxes, by_class, *limits, return_index=True, **options)
    return multiclass_nms(boxes, by_class, *limits, **options)


def retinanet_detection_output(
    bboxes: Sequence[Variable],
    scores: Sequence[Variable],
    anchors: Sequence[Variable],
    im_info: Variable,
    score_threshold: float = 0.05,
    nms_top_k: int = 1000,
    keep_top_k: int = 100,
    nms_threshold: float = 0.3,
    nms_eta: float = 1.0,
) -> Variable:
    """RetinaNet's detections from all pyramid levels, in the original image. Labels start at 1."""
    return stopped(emit(proposals.retinanet_detection_output, **locals()))


def detection_map(
    detect_res: Variable,
    label: Variable,
    class_num: int,
    background_label: int = 0,
    overlap_threshold: float = 0.3,
    evaluate_difficult: bool = True,
    has_state: Variable | None = None,
    input_states: Sequence[Variable] | None = None,
    out_states: Sequence[Variable] | None = None,
    ap_version: str = "integral",
) -> Variable:
    """Mean average precision, over the classes that have objects.

    That rule already leaves out the background, so `background_label` has nothing to change.
    `input_states` are added in unless `has_state` is 0, and the totals go to `out_states`.
    """
    totals = [slot.name for slot in mean_ap.detection_map.results[1:]]
    return emit(
        mean_ap.detection_map,
        detect_res,
        label,
        has_state,
        *(input_states or ()),
        class_num=class_num,
        overlap_threshold=overlap_threshold,
        evaluate_difficult=evaluate_difficult,
        ap_type=ap_version,
        into=dict(zip(totals, out_states or (), strict=False)),
    )
