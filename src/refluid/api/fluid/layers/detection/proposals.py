"""Region proposals, and their way through a feature pyramid."""

from collections.abc import Sequence

from refluid.api.fluid.layers.detection.priors import constants
from refluid.ir import Variable, emit_all
from refluid.ops.detection import proposals as ops

__all__ = ["collect_fpn_proposals", "distribute_fpn_proposals", "generate_proposals"]


def generate_proposals(
    scores: Variable,
    bbox_deltas: Variable,
    im_info: Variable,
    anchors: Variable,
    variances: Variable,
    pre_nms_top_n: int = 6000,
    post_nms_top_n: int = 1000,
    nms_thresh: float = 0.5,
    min_size: float = 0.1,
    eta: float = 1.0,
    name: str | None = None,
    return_rois_num: bool = False,
) -> tuple[Variable, ...]:
    """Each image's best regions and their scores; if asked, also the running total of regions."""
    results = constants(
        ops.generate_proposals,
        *(scores, bbox_deltas, im_info, anchors, variances),
        pre_nms_topN=pre_nms_top_n,
        post_nms_topN=post_nms_top_n,
        nms_thresh=nms_thresh,
        min_size=min_size,
        eta=eta,
        name=name,
    )
    return results[: 3 if return_rois_num else 2]


def distribute_fpn_proposals(
    fpn_rois: Variable,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    name: str | None = None,
    *,
    rois_num: Variable | None = None,
) -> tuple[list[Variable] | Variable, ...]:
    """The regions of each level, chosen by size, and the indices that restore their order.

    With `rois_num`, also each level's count of regions in each image.
    """
    results = emit_all(ops.distribute_fpn_proposals, **locals())
    levels = max_level - min_level + 1
    return (results[:levels], results[levels], results[levels + 1 :])[
        : 2 if rois_num is None else 3
    ]


def collect_fpn_proposals(
    multi_rois: Sequence[Variable],
    multi_scores: Sequence[Variable],
    min_level: int,
    max_level: int,
    post_nms_top_n: int,
    name: str | None = None,
    *,
    rois_num_per_level: Sequence[Variable] | None = None,
) -> Variable | tuple[Variable, ...]:
    """The batch's best regions from all levels; with `rois_num_per_level`, also each image's count."""
    levels = slice(max_level - min_level + 1)
    counts = rois_num_per_level[levels] if rois_num_per_level else None
    inputs = multi_rois[levels], multi_scores[levels], counts
    results = constants(ops.collect_fpn_proposals, *inputs, post_nms_topN=post_nms_top_n, name=name)
    return results if counts else results[0]
