"""`paddle.utils.profiler`: the profiler, for a range of a loop's steps."""

import sys
from collections.abc import Mapping
from typing import Any, Self

from refluid.errors import ArgumentError, listing
from refluid.runtime.profiler import (
    cuda_profiler,
    profiler,
    reset_profiler,
    start_profiler,
    stop_profiler,
)

__all__ = [
    "Profiler",
    "ProfilerOptions",
    "cuda_profiler",
    "get_profiler",
    "profiler",
    "reset_profiler",
    "start_profiler",
    "stop_profiler",
]

_DEFAULTS = {
    "state": "All",
    "sorted_key": "default",
    "tracer_level": "Default",
    "batch_range": (0, sys.maxsize),
    "output_thread_detail": False,
    "profile_path": "none",
    "timeline_path": "none",
    "op_summary_path": "none",
}


class ProfilerOptions:
    """Settings by name: `state`, `sorted_key`, `profile_path`, and the `batch_range` to time."""

    def __init__(self, options: Mapping[str, Any] | None = None) -> None:
        given = {key: value for key, value in (options or {}).items() if value is not None}
        self.options: dict[str, Any] = _DEFAULTS | given

    def with_state(self, state: str) -> Self:
        """Set `state` to "CPU", "GPU" or "All"."""
        self.options["state"] = state
        return self

    def __getitem__(self, name: str) -> Any:
        if name not in self.options:
            raise ArgumentError(f"there is no option `{name}`, only {listing(self.options)}")
        return None if self.options[name] == "none" else self.options[name]


class Profiler:
    """Inside its `with` block, times the steps of `batch_range`. `record_step` ends each step."""

    def __init__(self, enabled: bool = True, options: ProfilerOptions | None = None) -> None:
        self.enabled, self.profiler_options, self.batch_id = (
            enabled,
            options or ProfilerOptions(),
            0,
        )

    def __enter__(self) -> Self:
        _entered.append(self)
        if self.profiler_options["batch_range"][0] == 0:
            self.start()
        return self

    def __exit__(self, *error: object) -> None:
        _entered.remove(self)
        self.stop()

    def start(self) -> None:
        """Time each operator from now on."""
        if self.enabled:
            start_profiler(self.profiler_options["state"], self.profiler_options["tracer_level"])

    def stop(self) -> None:
        """Print what has been timed."""
        if self.enabled:
            stop_profiler(
                self.profiler_options["sorted_key"], self.profiler_options["profile_path"]
            )

    def reset(self) -> None:
        """Forget what has been timed."""
        if self.enabled:
            reset_profiler()

    def record_step(self, change_profiler_status: bool = True) -> None:
        """Count a step, and start or stop if it is an end of `batch_range`."""
        self.batch_id += 1
        first, last = self.profiler_options["batch_range"]
        if change_profiler_status and self.batch_id == first:
            self.reset()
            self.start()
        if change_profiler_status and self.batch_id == last:
            self.stop()


_entered = [Profiler()]


def get_profiler() -> Profiler:
    """The profiler of the innermost `with` block, or else one with the default options."""
    return _entered[-1]
