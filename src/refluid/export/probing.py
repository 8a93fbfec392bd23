"""Which of its declared sizes a model really fixes. The Executor is asked, with other sizes."""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from refluid.errors import RefluidError
from refluid.export.checking import Reference
from refluid.export.program import image_axes, with_open_sizes
from refluid.export.samples import Batch, Sizes, generate, likely_sizes, table_heights
from refluid.ir import Spec

Specs: TypeAlias = dict[str, Spec]


class Example(NamedTuple):
    inputs: Callable[[int], Batch]  # Of one shape, from a seed.
    results: Batch  # The Executor's, for the seed 0.


def _axes_by_size(specs: Specs) -> dict[tuple[int, int], list[str]]:
    """Inputs that have the same size on the same axis most likely must change together."""
    groups: dict[tuple[int, int], list[str]] = {}
    for name, spec in specs.items():
        for axis, size in enumerate(spec.shape):
            if size and (size > 1 or (axis == 0 and spec.ndim > 1)):
                groups.setdefault((axis, size), []).append(name)
    return groups


class Probe:
    def __init__(self, reference: Reference, declared: Specs) -> None:
        self.reference, self.declared = reference, declared
        self.heights = table_heights(reference.program)
        self.examples: list[Example] = []  # All that ran.
        self.failure = ""  # Why the last that did not run failed.
        self._tried: dict[object, bool] = {}

    def _runs(self, specs: Specs, sizes: Sizes) -> bool:
        inputs = functools.partial(generate, specs, self.heights, sizes)
        batch = inputs(0)
        shapes = tuple(array.shape for array in batch.values())
        if shapes not in self._tried:
            try:
                self.examples.append(Example(inputs, self.reference(batch)))
                self._tried[shapes] = True
            except RefluidError as error:
                self._tried[shapes], self.failure = False, error.cause
        return self._tried[shapes]

    def open_sizes(self) -> Specs:
        """The declared inputs, with each size open that the model takes another of."""
        usual = {name: with_open_sizes(spec) for name, spec in self.declared.items()}
        # Small images first: the other trials then cost little.
        if self._runs(usual, sizes := Sizes()) and self._runs(usual, Sizes(batch=3, side=96)):
            specs = usual
            self._runs(self.declared, Sizes(batch=1))
        elif found := next((s for s in likely_sizes() if self._runs(self.declared, s)), None):
            specs, sizes = self.declared, found
        else:
            return usual
        opened = dict(specs)
        for (axis, size), names in _axes_by_size(specs).items():
            # Never down to 1, which would run wherever it is broadcast.
            grows = axis == 0 or size < 4 or axis in image_axes(specs[names[0]])
            other = {n: specs[n].with_dim(axis, 2 * size if grows else size // 2) for n in names}
            if self._runs(specs | other, sizes):
                opened |= {name: opened[name].with_dim(axis, None) for name in names}
        self._runs(specs, sizes._replace(batch=sizes.batch + 1))
        self._runs(specs, Sizes(sizes.batch, sizes.side + 32, sizes.other + 3, (7, 0, 1)))
        return opened
