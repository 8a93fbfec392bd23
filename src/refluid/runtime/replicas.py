"""Data parallelism: one plan, run in lockstep on a share of the batch for each place."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from refluid.errors import FeedError, UnsupportedError
from refluid.ir import Block, Operator
from refluid.ir.dataflow import is_persistable, walk
from refluid.ops.autodiff import backward
from refluid.ops.collective.operators import average_gradients
from refluid.passes.schedule import updates_in_place
from refluid.runtime.feeds import Feeds
from refluid.runtime.plan import PlanRun, Stage
from refluid.values import LoD, Ragged, SelectedRows, dense, moved


def sample_count(value: Any) -> int:
    return len(value.lod.levels[0]) - 1 if isinstance(value, Ragged) else len(value)


def _samples(value: Any, start: int, end: int) -> Any:
    if not isinstance(value, Ragged):
        return value[start:end]
    levels = []
    for level in value.lod.levels:
        offsets = level[start : end + 1]
        levels.append([offset - offsets[0] for offset in offsets])
        start, end = offsets[0], offsets[-1]
    return Ragged(value.data[start:end], LoD(levels))


def split_feed(block: Block, feeds: Feeds, count: int) -> tuple[list[Feeds], list[float] | None]:
    """Fluid's shares of a batch. If they do not fill all places, also the weight of each share."""
    sizes = {
        n: sample_count(v)
        for n, v in feeds.items()
        if not is_persistable(block, n) or len(dense(v)) > 1
    }
    batch = max(sizes.values(), default=0)
    if count == 1 or not batch:
        return [feeds] * count, None
    widths = {
        name: math.ceil(size / count) for name, size in sizes.items() if size > 1 or batch == 1
    }
    shares = math.ceil(batch / math.ceil(batch / count))
    for name, width in widths.items():
        if math.ceil(sizes[name] / width) != shares:
            raise FeedError(
                f"cannot share the feed among {shares} places: "
                f"`{name}` has {sizes[name]} samples, and another input has {batch}",
                fix="give all inputs one batch size, or feed a list with one dict for each place",
            )
    parts = [
        feeds
        | {n: _samples(feeds[n], i * w, min((i + 1) * w, sizes[n])) for n, w in widths.items()}
        for i in range(shares)
    ]
    largest = max(sizes, key=sizes.__getitem__)
    return parts, None if shares == count else [sample_count(p[largest]) / batch for p in parts]


def _weighted_sum(gradients: Sequence[Any], weights: Sequence[float], device: torch.device) -> Any:
    parts = [moved(gradient, device) for gradient in gradients]
    if all(isinstance(part, SelectedRows) for part in parts):
        values = torch.cat(
            [part.values * weight for part, weight in zip(parts, weights, strict=True)]
        )
        return SelectedRows(torch.cat([part.rows for part in parts]), values, parts[0].height)
    total = dense(parts[0]) * weights[0]
    for part, weight in zip(parts[1:], weights[1:], strict=True):
        total.add_(dense(part), alpha=weight)
    return total


def _share_gradients(op: Operator, runs: Sequence[PlanRun], weights: Sequence[float]) -> None:
    for source, name in zip(op.inputs["X"], op.outputs["Grads"], strict=True):
        if is_persistable(op.block, source) and name in runs[0].values:
            total = _weighted_sum([run.values[name] for run in runs], weights, runs[0].device)
            for run in runs:
                run.values[name] = moved(total, run.device)


def advance_together(stage: Stage, runs: Sequence[PlanRun], weights: Sequence[float]) -> None:
    """The first replica makes the updates. The others see them, or copy them at their next start."""
    for op, step in stage:
        if op.sub_blocks and any(inner.type == backward.type for inner in walk([op])):
            raise UnsupportedError(
                "several places cannot share the gradients of a backward pass in a loop or a branch",
                fix="call minimize outside it, or run on one place",
            )
        speaks_for_all = op.type == average_gradients.type
        for run in runs[:1] if speaks_for_all or updates_in_place(op) else runs:
            torch.set_grad_enabled(run.recording)
            step(run)
        for run in runs[1:] if speaks_for_all else ():
            run.values.update(
                {
                    n: moved(runs[0].values[n], run.device)
                    for n in op.outputs["Out"]
                    if n in runs[0].values
                }
            )
        if op.type == backward.type:
            _share_gradients(op, runs, weights)
