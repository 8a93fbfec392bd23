"""Arrays from files, matched to a model's inputs and cut into samples."""

import contextlib
import re
from collections.abc import Iterator, Mapping

import numpy as np

from refluid.errors import DTypeError, FeedError, LoDError, RefluidError, listing, nearest
from refluid.export import lod_name
from refluid.export.samples import Sizes, generate, likely_sizes, table_heights
from refluid.inference.batches import Batch, as_lod_tensor, lod_of, set_lod
from refluid.inference.deployment import Deployment
from refluid.inference.loading import Deployed
from refluid.ir import Spec

_USUAL = Sizes(side=224, other=64, lengths=(64,))


def for_inputs(arrays: Batch, inputs: Mapping[str, Spec], what: str) -> Batch:
    """The arrays, if they are just the model's inputs and their offsets. One array needs no name."""
    if len(inputs) == 1 and list(arrays) == ["arr_0"]:
        arrays = dict.fromkeys(inputs, arrays["arr_0"])
    strays = [key for key in arrays if re.sub(r"\.lod\d+$", "", key) not in inputs]
    missing = [name for name in inputs if name not in arrays]
    if missing or strays:
        guess = next(((key, name) for name in missing if (key := nearest(name, strays))), None)
        raise FeedError(
            f"{what} lacks {listing(missing)}"
            if missing
            else f"the model has no input {listing(strays)}",
            details=[
                f"{what} has {listing(arrays) or 'nothing'}",
                *(f"the model takes `{name}`: {spec}" for name, spec in list(inputs.items())[:8]),
            ],
            fix=f"rename `{guess[0]}` to `{guess[1]}`"
            if guess
            else "give one array for each input",
        )
    batch = {name: np.atleast_1d(arrays[name]) for name in inputs}
    for name in inputs:
        if batch[name].dtype.kind not in "biuf":
            raise DTypeError(f"`{name}` holds {batch[name].dtype}, not numbers")
        set_lod(batch, name, lod_of(arrays, name))
        if structure := as_lod_tensor(batch, name).structure:
            structure.check(len(batch[name]), f"`{name}`")
    return batch


def run_on_files(model: Deployed, batch: Batch) -> Batch:
    """Run, with advice for those who give files, where a LoD is an array of its own."""
    try:
        return model.run(batch)
    except LoDError as error:
        bare = [name for name in model.feeds if not lod_of(batch, name)]
        if bare := [name for name in bare if model.inputs[name].lod_level] or bare:
            error.fix = f"also give `{lod_name(bare[0], 0)}`, its sequences' offsets, as [0, 2, 5]"
        raise


def _count(batch: Batch, name: str) -> int:
    offsets = batch.get(lod_name(name, 0))
    return len(batch[name]) if offsets is None else len(offsets) - 1


def each_sample(batch: Batch, inputs: Mapping[str, Spec], what: str) -> Iterator[Batch]:
    """Batches of one: a row of each array, or one outermost sequence."""
    counts = {name: _count(batch, name) for name in inputs}
    if len(set(counts.values())) != 1 or 0 in counts.values():
        raise FeedError(
            f"{what} must have as many samples for each input, and at least one",
            details=[f"`{name}` has {count}" for name, count in counts.items()],
            fix="put the samples along the first axis of each array",
        )
    lods = {name: lod_of(batch, name) for name in inputs}
    for index in range(max(counts.values())):
        sample: Batch = {}
        for name in inputs:
            start, end, levels = index, index + 1, []
            for offsets in lods[name]:
                levels.append([offset - offsets[start] for offset in offsets[start : end + 1]])
                start, end = offsets[start], offsets[end]
            sample[name] = batch[name][start:end]
            set_lod(sample, name, levels)
        yield sample


def generated_for(model: Deployed) -> Batch:
    """One sample on which the model runs."""
    heights = table_heights(model.program) if isinstance(model, Deployment) else {}
    for sizes in (_USUAL, *likely_sizes()):
        with contextlib.suppress(RefluidError):
            model.run(batch := generate(model.inputs, heights, sizes._replace(batch=1)))
            return batch
    raise FeedError(
        "the model runs on no generated input",
        details=[f"it takes `{name}`: {spec}" for name, spec in list(model.inputs.items())[:8]],
        fix="give each input, as in --input NAME=FILE.npy",
    )
