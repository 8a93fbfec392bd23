"""Inputs to try a model on: arrays by name, with LoD level k of `x` as the offsets `x.lod<k>`."""

import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from refluid.export.folding import Array
from refluid.export.model import lod_name
from refluid.export.program import image_axes
from refluid.ir import Program, Spec
from refluid.ir.dataflow import walk

Batch: TypeAlias = dict[str, Array]


class Sizes(NamedTuple):
    """What to put for the sizes that a declaration leaves open."""

    batch: int = 2
    side: int = 64  # Of an image.
    other: int = 8
    lengths: tuple[int, ...] = (5, 1, 3)  # Of sequences, in turn.


def likely_sizes() -> Iterator[Sizes]:
    """Most models take the first. Some need one image, a larger one, or one token for each row."""
    for batch, side in itertools.product((2, 1), (64, 32, 48, 224, 320, 416, 608)):
        yield Sizes(batch, side)
    yield from (Sizes(other=size, lengths=(1,)) for size in (8, 1, 128))


def table_heights(program: Program) -> dict[str, int]:
    """For each variable that is looked up, how many ids its tables all have."""
    heights: dict[str, int] = {}
    for op in walk(program.global_block().ops):
        for ids, table in zip(op.input("Ids"), op.input("W"), strict=False):
            height = op.block.resolve(table).spec.shape[0] or 2
            heights[ids] = min(height, heights.get(ids, height))
    return heights


def generate(
    specs: Mapping[str, Spec], heights: Mapping[str, int], sizes: Sizes, seed: int = 0
) -> Batch:
    rng, batch = np.random.default_rng(seed), {}
    images = [[s.shape[at] or sizes.side for at in image_axes(s)] for s in specs.values()]
    sides = next(filter(None, images), None)
    for name, spec in specs.items():
        rows = sizes.batch
        for level in range(spec.lod_level):
            batch[lod_name(name, level)] = np.cumsum(
                [0, *np.resize(sizes.lengths, rows)], dtype=np.int64
            )
            rows = int(batch[lod_name(name, level)][-1])
        open_sizes = {0: rows} | dict.fromkeys(image_axes(spec), sizes.side)
        shape = [
            size or open_sizes.get(at, sizes.other) for at, size in enumerate(spec.shape or [None])
        ]
        shape[0] = rows if spec.lod_level else shape[0]
        dtype = np.dtype(spec.dtype.label)
        values: Array
        if sides and shape[1:] in ([2], [3]) and name not in heights:
            # A detector is told each image's height, width and scale.
            values = np.ones(shape) * (1 if "scale" in name else [*sides, 1][: shape[1]])
        elif dtype.kind == "f":
            values = rng.uniform(-1 if image_axes(spec) else 0, 1, shape)
        else:
            values = rng.integers(heights.get(name, 256 if dtype == np.uint8 else 2), size=shape)
        batch[name] = values.astype(dtype)
    return batch
