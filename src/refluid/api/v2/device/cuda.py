"""`paddle.device.cuda`. Operators run on PyTorch's current stream, so its streams and events apply.

A `device` is a CUDAPlace, "gpu:N", a number, or None for the current one.
"""

import contextlib
from typing import Any, TypeAlias

import torch

from refluid.eager.state import as_place
from refluid.errors import ArgumentError
from refluid.values import Place, cuda_device_count

__all__ = [
    "Event",
    "Stream",
    "current_stream",
    "device_count",
    "empty_cache",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "max_memory_allocated",
    "max_memory_reserved",
    "memory_allocated",
    "memory_reserved",
    "stream_guard",
    "synchronize",
]

Device: TypeAlias = Place | str | int | None

Event = torch.cuda.Event


def _gpu(device: Device) -> torch.device:
    found = as_place(f"gpu:{device}" if isinstance(device, int) else device or "gpu").device
    if found.type != "cuda":
        raise ArgumentError("this asks about a GPU, but the script runs on the CPU")
    return found


def device_count() -> int:
    """How many GPUs this process sees."""
    return cuda_device_count()


def synchronize(device: Device = None) -> None:
    """Wait until the GPU has done all that it was given. Without one, there is nothing to wait for."""
    if torch.cuda.is_available():
        torch.cuda.synchronize(_gpu(device))


def empty_cache() -> None:
    """Give back the GPU's memory that holds no tensor."""
    torch.cuda.empty_cache()


def get_device_properties(device: Device = None) -> Any:
    """The GPU's `name`, `major`, `minor`, `total_memory` and `multi_processor_count`."""
    return torch.cuda.get_device_properties(_gpu(device))


def get_device_name(device: Device = None) -> str:
    """The GPU's model."""
    return torch.cuda.get_device_name(_gpu(device))


def get_device_capability(device: Device = None) -> tuple[int, int]:
    """The GPU's compute capability, as (major, minor)."""
    return torch.cuda.get_device_capability(_gpu(device))


def memory_allocated(device: Device = None) -> int:
    """The bytes that tensors hold on the GPU, or 0 without a GPU."""
    return torch.cuda.memory_allocated(_gpu(device)) if torch.cuda.is_available() else 0


def max_memory_allocated(device: Device = None) -> int:
    """The most that `memory_allocated` has been, or 0 without a GPU."""
    return torch.cuda.max_memory_allocated(_gpu(device)) if torch.cuda.is_available() else 0


def memory_reserved(device: Device = None) -> int:
    """The bytes that are taken from the GPU, with the cache, or 0 without a GPU."""
    return torch.cuda.memory_reserved(_gpu(device)) if torch.cuda.is_available() else 0


def max_memory_reserved(device: Device = None) -> int:
    """The most that `memory_reserved` has been, or 0 without a GPU."""
    return torch.cuda.max_memory_reserved(_gpu(device)) if torch.cuda.is_available() else 0


def Stream(device: Device = None, priority: int = 2) -> torch.cuda.Stream:
    """A new queue of work on a GPU, whose `priority` is 1 for high or 2 for normal."""
    if priority not in (1, 2):
        raise ArgumentError(f"a stream's `priority` is 1 or 2, not {priority}")
    return torch.cuda.Stream(_gpu(device), priority - 2)


def current_stream(device: Device = None) -> torch.cuda.Stream:
    """The queue that operators now go to."""
    return torch.cuda.current_stream(_gpu(device))


def stream_guard(stream: torch.cuda.Stream | None) -> contextlib.AbstractContextManager[None]:
    """Inside the block, operators go to this stream. None changes nothing."""
    return torch.cuda.stream(stream)
