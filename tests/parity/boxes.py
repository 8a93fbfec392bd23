"""Inputs for the detection cases."""

import numpy as np

from parity.case import Case, Input, given, ragged


def boxes(*shape, extent=1.0, dtype="float32"):
    """Upright boxes within `extent` that overlap often. `shape` ends in 4."""

    def draw(rng):
        near = rng.uniform(0, 0.45, (*shape[:-1], 2))
        size = rng.uniform(0.2, 0.55, near.shape)
        return (np.concatenate([near, near + size], -1) * extent).astype(dtype)

    return Input(draw)


def regions(lengths, extent=1.0):
    return ragged(lengths, width=4, of=boxes, extent=extent)


def rows(lengths, values, dtype="float32"):
    return given(values, dtype).but(lengths=(lengths,)).batched()


def quadrilaterals(*shape, extent=10.0):
    """Clockwise corners, each pushed off a box's. `shape` ends in 8."""

    def draw(rng):
        box = boxes(*shape[:-1], 4, extent=extent).draw(rng)[..., [0, 1, 2, 1, 2, 3, 0, 3]]
        return (box + rng.uniform(-0.08, 0.08, box.shape) * extent).astype("float32")

    return Input(draw)


def family(layer, title=None, but=None, **arguments):
    """Cases that share arguments. Call the result with a dict of changes for each further case."""

    def make(but=but, **change):
        return Case(layer, **{**arguments, **change}).but(**(but or {}))

    def cases(**changes):
        name = title or layer
        named = {f"{name}-{key}": change for key, change in changes.items()}
        return {key: make(**change) for key, change in {name: {}, **named}.items()}

    return cases
