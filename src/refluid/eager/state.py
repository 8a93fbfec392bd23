"""What imperative mode keeps for the whole process: the device."""

import re
from dataclasses import dataclass

import torch

from refluid.errors import ArgumentError
from refluid.ir import in_dygraph_mode
from refluid.ir.wrong_mode import imperative_only
from refluid.settings import selected_gpus
from refluid.values import CPUPlace, CUDAPlace, Place, is_compiled_with_cuda


@dataclass
class Settings:
    """The place that the script chose, if it chose one."""

    place: Place | None = None


settings = Settings()


def _first_gpu() -> CUDAPlace:
    return CUDAPlace(next(iter(selected_gpus()), 0))


def require_imperative(what: str) -> None:
    """Refuse `what` in static mode."""
    if not in_dygraph_mode():
        raise imperative_only(what)


def current_place() -> Place:
    """Where new tensors go: the first GPU if there is one, unless the script chose."""
    if settings.place is None:
        settings.place = _first_gpu() if is_compiled_with_cuda() else CPUPlace()
    return settings.place


def as_place(given: Place | str | None) -> Place:
    """The Place for "cpu", "gpu" or "gpu:N"; for None, where new tensors go."""
    if given is None or isinstance(given, Place):
        return given or current_place()
    found = re.fullmatch(r"cpu|gpu_pinned|gpu(?::(\d+))?", str(given).lower())
    if found is None:
        raise ArgumentError(f"{given!r} is not a device", fix="pass 'cpu', 'gpu' or 'gpu:N'")
    if found[0] in ("cpu", "gpu_pinned"):
        return CPUPlace()
    return CUDAPlace(int(found[1])) if found[1] else _first_gpu()


def place_of(device: torch.device) -> Place:
    """The Place for one of torch's devices."""
    if device == current_place().device:
        return current_place()
    return CUDAPlace(device.index or 0) if device.type == "cuda" else CPUPlace()


def set_device(device: Place | str) -> Place:
    """Put new tensors on 'cpu', 'gpu' or 'gpu:N'."""
    settings.place = as_place(device)
    return settings.place


def get_device() -> str:
    """Where new tensors go: "cpu" or "gpu:N"."""
    place = current_place()
    return f"gpu:{place.gpu_device_id()}" if isinstance(place, CUDAPlace) else "cpu"
