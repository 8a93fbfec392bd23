"""Calls that give and take lists of PaddleTensors."""

from collections.abc import Sequence

from refluid.errors import FeedError, listing
from refluid.inference.batches import Batch, lod_of, set_lod
from refluid.inference.tensors import PaddleTensor


def _destinations(names: list[str], feeds: list[str]) -> list[str]:
    if names == feeds:
        return feeds
    known = set(feeds)
    claimed = [name for name in names if name in known]
    if not claimed or len(set(claimed)) < len(claimed):  # One name for all says nothing.
        return feeds
    rest = known.difference(claimed)
    unclaimed = (name for name in feeds if name in rest)
    return [name if name in known else next(unclaimed) for name in names]


def read_tensors(tensors: Sequence[PaddleTensor], feeds: list[str], by_name: bool) -> Batch:
    """A tensor that is named after an input goes to it, and the others go to the rest in order.

    With `by_name`, all must be so named.
    """
    if not isinstance(tensors, list | tuple) or not all(
        isinstance(t, PaddleTensor) for t in tensors
    ):
        raise FeedError(
            f"a predictor runs on a list of PaddleTensors, but it is given {tensors!r:.60}",
            fix=f"write predictor.run([PaddleTensor(array), ...]), with one for each of {listing(feeds)}",
        )
    if len(tensors) != len(feeds):
        raise FeedError(
            f"the model takes {listing(feeds) or 'no input'}, but is given {len(tensors)} tensors",
            fix="pass one PaddleTensor for each input, in that order",
        )
    names = [tensor.name for tensor in tensors]
    if by_name and set(names) != set(feeds):
        raise FeedError(
            f"the tensors are named {listing(names)}, but the model takes {listing(feeds)}",
            fix="name each after its input, or call switch_specify_input_names(False)",
        )
    batch: Batch = {}
    for name, tensor in zip(_destinations(names, feeds), tensors, strict=True):
        batch[name] = tensor.array()
        if tensor.lod:
            set_lod(batch, name, tensor.lod)
    return batch


def as_tensors(results: Batch, names: Sequence[str]) -> list[PaddleTensor]:
    return [PaddleTensor(results[name], name, lod_of(results, name)) for name in names]
