"""What a kernel may ask of the run that it is part of, by taking a keyword `run: Run`."""

import contextvars
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from refluid.errors import Source, UnsupportedError
from refluid.ir import Block

# Set while a program differentiates a gradient: kernels with a derivative of their own stand back.
plain_kernels = contextvars.ContextVar("plain_kernels", default=False)


def compilable(*tensors: torch.Tensor | None, half: bool = False) -> bool:
    """Whether a kernel's compiled form may take these: real float32 values in main memory.

    With `half`, it also takes bfloat16.
    """
    for x in tensors:
        if x is not None and not (
            type(x) in (torch.Tensor, torch.nn.Parameter)
            and x.is_cpu
            and (x.dtype is torch.float32 or (half and x.dtype is torch.bfloat16))
        ):
            return False
    return not plain_kernels.get()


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
