"""Exchanging many tensors in few messages."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from refluid.ops.collective import world
from refluid.values import SelectedRows

BUCKET_BYTES = 25 << 20


def buckets(tensors: Sequence[Tensor], limit: int) -> Iterator[list[int]]:
    """The tensors' indices, in groups of one dtype and device that are closed at `limit` bytes."""
    filling: dict[Any, tuple[list[int], int]] = {}
    for index, tensor in enumerate(tensors):
        kind = tensor.dtype, tensor.device
        members, size = filling.pop(kind, ([], 0))
        members.append(index)
        if size + tensor.nbytes >= limit:
            yield members
        else:
            filling[kind] = members, size + tensor.nbytes
    yield from (members for members, _ in filling.values())


def _exchanged(
    tensors: Sequence[Tensor], start: Callable[[Tensor], Any], limit: int
) -> list[Tensor]:
    """One bucket travels while the next is packed. The results are views of the buckets."""
    results, pending = list(tensors), []
    with world.exchange(), torch.no_grad():
        for members in buckets(tensors, limit):
            flat = torch.cat([tensors[index].reshape(-1) for index in members])
            pending.append(start(flat))
            parts = flat.split([tensors[index].numel() for index in members])
            for index, part in zip(members, parts, strict=True):
                results[index] = part.view(tensors[index].shape)
        for work in pending:
            work.wait()
    return results


def take_from_first(tensors: Sequence[Tensor]) -> None:
    """Overwrite the tensors with those of worker 0."""
    received = _exchanged(
        tensors, lambda flat: dist.broadcast(flat, 0, async_op=True), BUCKET_BYTES
    )
    for tensor, value in zip(tensors, received, strict=True):
        tensor.data.copy_(value)


def gathered(tensor: Tensor, group: Any = None) -> list[Tensor]:
    """Every worker's tensor. All have one shape."""
    if world.size() == 1:
        return [tensor]
    with world.exchange():
        tensor = tensor.detach().contiguous()
        parts = [torch.empty_like(tensor) for _ in range(dist.get_world_size(group))]
        dist.all_gather(parts, tensor, group)
    return parts


def _mean_of_rows(gradient: SelectedRows) -> SelectedRows:
    """Only the rows that some worker has touched travel."""
    gradient = gradient.merged()
    counts = torch.cat(gathered(gradient.rows.new_tensor([len(gradient.rows)]))).tolist()

    def joined(part: Tensor) -> Tensor:
        padded = torch.cat([part, part.new_zeros(max(counts) - len(part), *part.shape[1:])])
        return torch.cat([each[:n] for each, n in zip(gathered(padded), counts, strict=True)])

    return SelectedRows(
        joined(gradient.rows), joined(gradient.values / world.size()), gradient.height
    )


def as_rows(gradient: Tensor | SelectedRows) -> SelectedRows:
    """A table that one worker's batch did not reach has a dense gradient of zeros there."""
    if isinstance(gradient, SelectedRows):
        return gradient
    rows = gradient.reshape(len(gradient), -1).any(1).nonzero()[:, 0]
    return SelectedRows(rows, gradient[rows], len(gradient))


def averaged(
    gradients: Sequence[Tensor | SelectedRows], limit: int = BUCKET_BYTES
) -> list[Tensor | SelectedRows]:
    """The mean of each gradient over all workers."""
    count = world.size()
    whole = [gradient for gradient in gradients if isinstance(gradient, Tensor)]
    means = iter(
        _exchanged(whole, lambda flat: dist.all_reduce(flat.div_(count), async_op=True), limit)
    )
    return [next(means) if isinstance(g, Tensor) else _mean_of_rows(g) for g in gradients]
