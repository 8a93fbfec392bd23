"""Region proposals, their pyramid levels, and RetinaNet's output."""

import math

import numpy as np

from refluid.export.graph import Sym, op
from refluid.export.lowerings.boxes import area, by_image, clip, decode, original_size, sizes
from refluid.export.lowerings.reduce import best, order_of
from refluid.export.lowerings.suppression import ALL, LOWEST, Found, limited, suppress
from refluid.export.sequences import from_lengths, kept, lengths, owners, tally
from refluid.export.support import (
    arange,
    as_matrix,
    concat,
    greatest,
    move_axis,
    reshape,
)
from refluid.export.table import lowers
from refluid.ops.detection.proposals import MAX_GROWTH


def _proposer(name: str, first_version: bool) -> None:
    @lowers(name)
    def lowering(
        scores: Sym,
        deltas: Sym,
        info: Sym,
        anchors: Sym,
        variances: Sym,
        *,
        pre_nms_topN: int,
        post_nms_topN: int,
        nms_thresh: float,
        min_size: float,
        eta: float,
        pixel_offset: bool = True,
    ) -> tuple[Sym, ...]:
        pixel, images = int(pixel_offset), scores.size(0)
        scores = reshape(move_axis(scores, 1, -1), images, -1)
        score, order = best(scores, limited(scores.size(1), pre_nms_topN or -1), 1)
        deltas = reshape(move_axis(deltas, 1, -1), images, -1, 4)
        deltas = (
            op.GatherND(deltas, order[..., None], batch_dims=1) * reshape(variances, -1, 4)[order]
        )
        boxes, info = (
            decode(deltas, reshape(anchors, -1, 4)[order], pixel, MAX_GROWTH),
            reshape(info, images, 1, -1),
        )
        boxes = clip(boxes, info, pixel)
        extent = sizes(boxes, 0) / info[..., 2:] + 1 if first_version else sizes(boxes, pixel)
        large = op.Min(extent[..., 0], extent[..., 1]) >= max(min_size, 1)
        if not first_version:  # An image without proposals gets one of zeros.
            empty = op.Equal(greatest(large.to(np.int32), 1, keep=True), 0)
            boxes, score = op.Where(empty[..., None], 0, boxes), op.Where(empty, 0, score)
            large = large | (empty & op.Equal(arange(score.size(1)), 0))
        limit = post_nms_topN if nms_thresh > 0 and post_nms_topN > 0 else ALL
        threshold = nms_thresh if nms_thresh > 0 else 1
        ranked = op.Where(large, score, -math.inf)[:, None]
        image, _, box = suppress(boxes, ranked, LOWEST, threshold, eta, pixel, limit)
        source, counts = image * score.size(1) + box, tally(image, images)
        offsets = from_lengths(counts)
        rois, chances = (
            reshape(x, -1, n)[source].with_lod(offsets) for x, n in ((boxes, 4), (score, 1))
        )
        return rois, chances, *[offsets[1:]] * first_version, counts.to(np.int32)


_proposer("generate_proposals", first_version=True)
_proposer("generate_proposals_v2", first_version=False)


@lowers()
def distribute_fpn_proposals(
    rois: Sym,
    counts: Sym | None,
    *,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool,
) -> tuple[list[Sym], Sym, list[Sym]]:
    offsets, size = by_image(rois, counts), sizes(rois, 0)
    upright = op.Min(size[:, 0], size[:, 1]) >= 0
    scale = op.Sqrt(op.Where(upright, area(size + int(pixel_offset)), 0))
    level = op.Floor(op.Log(scale / refer_scale + 1e-6) / math.log(2) + refer_level)
    level = op.Clip(level, min_level, max_level)
    members = [op.Equal(level, each) for each in range(min_level, max_level + 1)]
    levels = [kept(rois.with_lod(offsets), mine) for mine in members]
    restore = order_of(order_of(level)).to(np.int32)[:, None]
    return levels, restore, [lengths(each.lod[0]).to(np.int32) for each in levels]


@lowers()
def collect_fpn_proposals(
    rois: list[Sym], scores: list[Sym], counts: list[Sym], *, post_nms_topN: int
) -> tuple[Sym, Sym]:
    levels = [by_image(level, counts[at] if counts else None) for at, level in enumerate(rois)]
    image, score = concat(list(map(owners, levels))), concat([reshape(s, -1) for s in scores])
    chosen = order_of(score, descending=True)[:post_nms_topN]
    chosen = chosen[order_of(image[chosen])]
    found = tally(image[chosen], levels[0].size(0) - 1)
    return concat(rois)[chosen].with_lod(from_lengths(found)), found.to(np.int32)


@lowers()
def retinanet_detection_output(
    deltas: list[Sym],
    scores: list[Sym],
    anchors: list[Sym],
    info: Sym,
    *,
    score_threshold: float,
    nms_top_k: int,
    nms_threshold: float,
    nms_eta: float,
    keep_top_k: int,
) -> Sym:
    images, _, classes = scores[0].sizes()
    levels = []
    for at, (shifts, level, priors) in enumerate(zip(deltas, scores, anchors, strict=True)):
        flat = as_matrix(level, 1)
        score, places = best(flat, limited(flat.size(1), nms_top_k), 1)
        score = op.Where(score > (score_threshold if at < len(scores) - 1 else 0), score, -math.inf)
        chosen = op.GatherND(shifts, (places // classes)[..., None], batch_dims=1)
        levels.append(
            (places % classes, score, decode(chosen, reshape(priors, -1, 4)[places // classes], 1))
        )
    label, score, boxes = (concat(column, 1) for column in zip(*levels, strict=True))
    boxes = clip(boxes / info[:, None, 2:], original_size(info)[:, None])
    by_class = op.Where(
        op.Equal(label[:, None], arange(classes)[:, None]), score[:, None], -math.inf
    )
    image, label, box = suppress(boxes, by_class, LOWEST, nms_threshold, nms_eta, 1)
    source = image * score.size(1) + box
    found = Found(image, label + 1, reshape(score, -1)[source], source)
    return found.at(found.best_of_images(images, keep_top_k)).results(boxes, images)[0]
