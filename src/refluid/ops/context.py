"""What a kernel may ask of the run that it is part of, by taking a keyword `run: Run`."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from refluid.errors import Source, UnsupportedError
from refluid.ir import Block


class Run:
    """Enough to run one operator by itself. The Executor's subclass also runs blocks."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.values: dict[str, Any] = {}
        self.watched: dict[str, torch.Tensor] = {}  # First values of what gradients are taken for.
        self.reassigned: dict[str, list[torch.Tensor]] = {}  # The later values of such weights.
        self.stopped: set[str] = set()  # What the backward pass now under way must not go through.

        self.recording = False  # Whether a backward pass is still to come.
        self.marks: list[tuple[str, Source | None, float]] = []  # The profiler's.
        self.effects: dict[str, list[Sequence[Any]]] = {}  # Their results by type, for a replay.

    def block(
        self, block: Block, given: Mapping[str, Any] | None = None, results: Sequence[str] = ()
    ) -> list[Any]:
        """Run a sub-block once, with `given` values, and give the values named in `results`.

        The block's own variables start empty and are gone afterwards. What it writes to outer
        variables stays in `values`.
        """
        raise UnsupportedError("runs only as part of a Program")
