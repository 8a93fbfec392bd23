"""Data parallelism: one plan, run in lockstep on a share of the batch for each place."""

import math
import weakref
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import torch

from refluid.errors import FeedError, UnsupportedError
from refluid.ir import Block, Operator, Program
from refluid.ir.dataflow import is_persistable, reads, walk, writes
from refluid.ops.autodiff import backward
from refluid.ops.collective.operators import average_gradients
from refluid.passes.schedule import updates_in_place
from refluid.runtime.feeds import Feeds
from refluid.runtime.plan import PlanRun, Stage
from refluid.runtime.tape import detached, map_data
from refluid.values import LoD, Ragged, Scope, SelectedRows, dense, moved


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
    """The first replica makes the updates. The others are given its results."""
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
        if speaks_for_all or updates_in_place(op):
            first = runs[0].values
            for run in runs[1:]:
                run.values.update(
                    {n: moved(first[n], run.device) for n in writes(op) if n in first}
                )
        if op.type == backward.type:
            _share_gradients(op, runs, weights)


def _derived_from_samples(block: Block, feeds: Collection[str]) -> set[str]:
    """The names whose values may differ between replicas."""
    derived = set(feeds)
    for op in block.ops:
        if op.type == backward.type:  # The replicas share the gradients of their weights.
            pairs = zip(op.inputs["X"], op.outputs["Grads"], strict=True)
            derived.update(grad for x, grad in pairs if not is_persistable(block, x))
        elif op.type == "read" or not derived.isdisjoint(reads(op)):
            derived.update(writes(op))
    return derived


class _Kept(NamedTuple):
    first: Any  # What the first replica stored in the scope.
    others: dict[int, Any]


_kept: weakref.WeakKeyDictionary[Scope, dict[str, _Kept]] = weakref.WeakKeyDictionary()


class OwnState:
    """What each replica gathers from its own samples: the counts of a metric, or moving statistics.

    The first replica's is the scope's. When anything else writes that, as a reset or a load does,
    all replicas go on from the new value.
    """

    def __init__(self, program: Program, feeds: Collection[str]) -> None:
        block = program.global_block()
        written = {name for op in block.ops for name in writes(op) if is_persistable(block, name)}
        trained = {name for op in block.ops if updates_in_place(op) for name in writes(op)}
        self._names = (written & _derived_from_samples(block, feeds)) - trained - set(feeds)

    def scopes(self, scope: Scope, count: int) -> list[Scope]:
        """The scope that each of `count` replicas reads."""
        children = [scope.new_scope() for _ in range(count - 1)]
        kept = _kept.setdefault(scope, {})
        for name in self._names & kept.keys():
            if _data(scope.read(name)) is not kept[name].first:
                del kept[name]
                continue
            for index, child in enumerate(children):
                if index in kept[name].others:
                    child.var(name).value = kept[name].others[index]
        return [scope, *children]

    def keep(self, runs: Sequence[PlanRun]) -> None:
        """Call this once the first replica's results are in the scope."""
        scope = runs[0].scope
        kept = _kept[scope]
        for name in self._names:
            others = kept[name].others if name in kept else {}
            for index, run in enumerate(runs[1:]):
                if run.values.get(name) is not None:
                    others[index] = map_data(detached, run, name, run.values[name])
            kept[name] = _Kept(_data(scope.read(name)), others)


def _data(value: Any) -> Any:
    return value.data if isinstance(value, Ragged) else value
