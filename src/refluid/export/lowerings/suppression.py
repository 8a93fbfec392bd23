"""Non-maximum suppression."""

import math
from typing import NamedTuple

import numpy as np

from refluid.export.bodies import choose
from refluid.export.graph import Count, Sym, constant, op, vector
from refluid.export.lowerings.boxes import by_image, iou
from refluid.export.lowerings.reduce import best, order_of
from refluid.export.sequences import from_lengths, longest, padded, tally
from refluid.export.support import (
    arange,
    concat,
    decline,
    expand,
    full,
    greatest,
    places_of,
    reshape,
    total,
    transpose,
)
from refluid.export.table import lowers

ALL = 2**31 - 1
LOWEST = float(np.finfo(np.float32).min)


def limited(size: Count, limit: int) -> Count:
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


def suppress(
    boxes: Sym,
    scores: Sym,
    floor: float,
    threshold: float,
    eta: float,
    pixel: int,
    limit: int = ALL,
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
    count = limited(scores.size(2), limit)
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
            image, label, box = suppress(boxes, _best_of_classes(scores, nms_top_k), *how)
            score = reshape(scores, -1)[(image * classes + label) * scores.size(2) + box]
            found = Found(image, label, score, image * scores.size(2) + box)
        else:  # Each class has its own boxes, so each class of each image is an image to ONNX.
            offsets = by_image(boxes, counts)
            images, steps = offsets.size(0) - 1, longest(offsets, 1)
            shapes = reshape(transpose(padded(boxes.with_lod(offsets)), 0, 2, 1, 3), -1, steps, 4)
            rows = transpose(padded(scores.with_lod(offsets), fill=-math.inf), 0, 2, 1)
            group, _, box = suppress(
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
    count = op.Max(limited(greatest(passing, 0, keep=True), nms_top_k), 1)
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
