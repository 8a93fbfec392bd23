"""Non-maximum suppression, and region proposals."""

import math
from typing import NamedTuple

import numpy as np

from refluid.export.bodies import choose
from refluid.export.graph import Count, Sym, constant, op, vector
from refluid.export.lowerings.boxes import area, by_image, clip, decode, iou, original_size, sizes
from refluid.export.lowerings.reduce import best, order_of
from refluid.export.sequences import from_lengths, kept, lengths, longest, owners, padded, tally
from refluid.export.support import (
    arange,
    as_matrix,
    concat,
    decline,
    expand,
    full,
    greatest,
    move_axis,
    places_of,
    reshape,
    total,
    transpose,
)
from refluid.export.table import lowers

_MAX_GROWTH = math.log(1000 / 16)
_ALL = 2**31 - 1
_LOWEST = float(np.finfo(np.float32).min)


def _limited(size: Count, limit: int) -> Count:
    if limit < 0:
        return size
    return min(size, limit) if isinstance(size, int) else op.Min(size, limit)


class Found(NamedTuple):
    """Scored boxes. `source` is each one's row among all the boxes that the operator was given."""

    image: Sym
    label: Sym
    score: Sym
    source: Sym

    def at(self, chosen: Sym) -> "Found":
        return Found(*(column[chosen] for column in self))

    def best_of_images(self, images: Count, limit: int) -> Sym:
        """Indices, by image and then by score. Ties keep their order."""
        order = order_of(self.score, descending=True)
        order = order[order_of(self.image[order])]
        ranks = arange(order.size(0)) - from_lengths(tally(self.image, images))[self.image[order]]
        return order[places_of(ranks < limit)] if limit >= 0 else order

    def results(self, boxes: Sym, images: Count) -> tuple[Sym, Sym, Sym]:
        """Rows of (label, score, corners), their sources, and how many each image has."""
        counts = tally(self.image, images)
        columns = [self.label.to(boxes.dtype)[:, None], self.score[:, None]]
        rows = concat([*columns, reshape(boxes, -1, 4)[self.source]], 1)
        offsets, sources = from_lengths(counts), self.source.to(np.int32)[:, None]
        return rows.with_lod(offsets), sources.with_lod(offsets), counts.to(np.int32)


def _suppress(
    boxes: Sym,
    scores: Sym,
    floor: float,
    threshold: float,
    eta: float,
    pixel: int,
    limit: int = _ALL,
) -> tuple[Sym, Sym, Sym]:
    """The image, class and box of each that stays, from scores of [images, classes, boxes]."""
    if eta < 1 and threshold > 0.5:
        decline("with a threshold that adapts")
    if boxes.shape[-1] != 4 and isinstance(boxes.shape[-1], int):
        decline("for polygons")
    # ONNX would turn an inverted box around. For Fluid it overlaps nothing.
    near, far = boxes[..., :2], boxes[..., 2:]
    upright = concat([near, op.Where(far < near, near, far + pixel)], -1).to(np.float32)
    limits = np.array([threshold], np.float32), np.array([floor], np.float32)
    stay = op.NonMaxSuppression(upright, scores.to(np.float32), [limit], *limits)
    return stay[:, 0], stay[:, 1], stay[:, 2]


def _without_class(scores: Sym, background: int) -> Sym:
    if background < 0:
        return scores
    is_background = op.Equal(arange(scores.size(1)), background)
    return op.Where(
        is_background[:, None] if scores.ndim == 3 else is_background, -math.inf, scores
    )


def _best_of_classes(scores: Sym, limit: int) -> Sym:
    count = _limited(scores.size(2), limit)
    if limit < 0 or count == scores.shape[2]:
        return scores
    values, places = best(scores, count, 2)
    return op.ScatterElements(full(scores.sizes(), -math.inf, scores.dtype), places, values, axis=2)


def _multiclass(name: str) -> None:
    @lowers(name)
    def lowering(
        boxes: Sym,
        scores: Sym,
        counts: Sym | None = None,
        *,
        score_threshold: float,
        nms_top_k: int,
        keep_top_k: int,
        nms_threshold: float,
        nms_eta: float,
        normalized: bool,
        background_label: int,
    ) -> Sym | tuple[Sym, ...]:
        how = score_threshold, nms_threshold, nms_eta, int(not normalized)
        classes, scores = scores.size(1), _without_class(scores, background_label)
        if scores.ndim == 3:
            images = scores.size(0)
            image, label, box = _suppress(boxes, _best_of_classes(scores, nms_top_k), *how)
            score = reshape(scores, -1)[(image * classes + label) * scores.size(2) + box]
            found = Found(image, label, score, image * scores.size(2) + box)
        else:  # Each class has its own boxes, so each class of each image is an image to ONNX.
            offsets = by_image(boxes, counts)
            images, steps = offsets.size(0) - 1, longest(offsets, 1)
            shapes = reshape(transpose(padded(boxes.with_lod(offsets)), 0, 2, 1, 3), -1, steps, 4)
            rows = transpose(padded(scores.with_lod(offsets), fill=-math.inf), 0, 2, 1)
            group, _, box = _suppress(
                shapes, _best_of_classes(reshape(rows, -1, 1, steps), nms_top_k), *how
            )
            source = (offsets[group // classes] + box) * classes + group % classes
            found = Found(group // classes, group % classes, reshape(scores, -1)[source], source)
            found = found.at(order_of(group * steps + box))
        if keep_top_k >= 0:
            chosen = found.best_of_images(images, keep_top_k)
            found = found.at(chosen[order_of(chosen)])
        results = found.results(boxes, images)
        if name != "multiclass_nms":
            return results[: int(name[-1])]
        nothing = constant([[-1]], boxes.dtype).with_lod(vector([0, 1]))
        any_found = op.Less([0], [found.image.size(0)])
        return choose(any_found, lambda: results[:1], lambda: [nothing])[0]  # type: ignore[no-any-return]


for _name in ("multiclass_nms", "multiclass_nms2", "multiclass_nms3"):
    _multiclass(_name)


@lowers()
def matrix_nms(
    boxes: Sym,
    scores: Sym,
    *,
    score_threshold: float,
    post_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    use_gaussian: bool,
    gaussian_sigma: float,
    background_label: int,
    normalized: bool,
) -> tuple[Sym, Sym, Sym]:
    """The matrices span only the classes that have a candidate, and as many as the fullest has."""
    images, classes, each = scores.sizes()
    rows = reshape(_without_class(scores, background_label), -1, each)
    passing = total((rows > score_threshold).to(np.int64), 1)
    group = places_of((passing > 0) | op.Equal(arange(rows.size(0)), 0))  # Never none at all.
    count = op.Max(_limited(greatest(passing, 0, keep=True), nms_top_k), 1)
    score, box = best(rows[group], count, 1)
    source = (group // classes * each)[:, None] + box
    shapes, earlier = reshape(boxes, -1, 4)[source], arange(count) < arange(count)[:, None]
    overlap = op.Where(earlier, iou(shapes[:, :, None], shapes[:, None], int(not normalized)), 0)
    worst = greatest(overlap, 2)[:, None]
    if use_gaussian:
        decay = op.Exp((worst * worst - overlap * overlap) * gaussian_sigma)
    else:
        decay = (1 - overlap) / (1 - worst)
    decayed = score * op.ReduceMin(op.Where(earlier & (decay < 1), decay, 1), axes=[2], keepdims=0)
    group = reshape(expand(group[:, None], score.sizes()), -1)
    found = Found(group // classes, group % classes, reshape(decayed, -1), reshape(source, -1))
    found = found.at(places_of(reshape((score > score_threshold) & (decayed > post_threshold), -1)))
    return found.at(found.best_of_images(images, keep_top_k)).results(boxes, images)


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
        score, order = best(scores, _limited(scores.size(1), pre_nms_topN or -1), 1)
        deltas = reshape(move_axis(deltas, 1, -1), images, -1, 4)
        deltas = (
            op.GatherND(deltas, order[..., None], batch_dims=1) * reshape(variances, -1, 4)[order]
        )
        boxes, info = (
            decode(deltas, reshape(anchors, -1, 4)[order], pixel, _MAX_GROWTH),
            reshape(info, images, 1, -1),
        )
        boxes = clip(boxes, info, pixel)
        extent = sizes(boxes, 0) / info[..., 2:] + 1 if first_version else sizes(boxes, pixel)
        large = op.Min(extent[..., 0], extent[..., 1]) >= max(min_size, 1)
        if not first_version:  # An image without proposals gets one of zeros.
            empty = op.Equal(greatest(large.to(np.int32), 1, keep=True), 0)
            boxes, score = op.Where(empty[..., None], 0, boxes), op.Where(empty, 0, score)
            large = large | (empty & op.Equal(arange(score.size(1)), 0))
        limit = post_nms_topN if nms_thresh > 0 and post_nms_topN > 0 else _ALL
        threshold = nms_thresh if nms_thresh > 0 else 1
        ranked = op.Where(large, score, -math.inf)[:, None]
        image, _, box = _suppress(boxes, ranked, _LOWEST, threshold, eta, pixel, limit)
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
        score, places = best(flat, _limited(flat.size(1), nms_top_k), 1)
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
    image, label, box = _suppress(boxes, by_class, _LOWEST, nms_threshold, nms_eta, 1)
    source = image * score.size(1) + box
    found = Found(image, label + 1, reshape(score, -1)[source], source)
    return found.at(found.best_of_images(images, keep_top_k)).results(boxes, images)[0]
