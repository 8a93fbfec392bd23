"""Calls that give and take lists of PaddleTensors."""

from collections.abc import Sequence

from refluid.errors import FeedError, listing, warn
from refluid.inference.batches import Batch, lod_of, set_lod
from refluid.inference.tensors import PaddleTensor


def read_tensors(tensors: Sequence[PaddleTensor], feeds: list[str], by_name: bool) -> Batch:
    """The tensors go to the model's inputs in order, unless `by_name`."""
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
    if not by_name and names != feeds and set(names) == set(feeds):
        warn(
            f"the tensors {listing(names)} are fed in order, as {listing(feeds)}: "
            "to feed them by name, call config.switch_specify_input_names(True)"
        )
    batch: Batch = {}
    for name, tensor in zip(names if by_name else feeds, tensors, strict=True):
        batch[name] = tensor.array()
        if tensor.lod:
            set_lod(batch, name, tensor.lod)
    return batch


def as_tensors(results: Batch, names: Sequence[str]) -> list[PaddleTensor]:
    return [PaddleTensor(results[name], name, lod_of(results, name)) for name in names]
