"""Paddle 2's way to set up the data sets of slots: by keywords."""

from typing import Any

from refluid.data import slots
from refluid.errors import ArgumentError

__all__ = ["InMemoryDataset", "QueueDataset"]

# A keyword is the name of a `set_` method, but for these.
_SETTERS = {"thread_num": "thread", "merge_size": "merge_by_lineid"}
# For HDFS, whose paths are refused when they are read, or the size of what `fea_eval` would need.
_UNUSED = ("fs_name", "fs_ugi", "candidate_size")


def _configure(dataset: slots.DatasetBase, settings: dict[str, Any]) -> None:
    for key, value in settings.items():
        is_off = (key, value) in (("input_type", 0), ("merge_size", -1))
        if key in _UNUSED or is_off:
            continue
        setter = getattr(dataset, f"set_{_SETTERS.get(key, key)}", None)
        if setter is None:
            raise ArgumentError(f"{type(dataset).__name__} cannot take {key}={value!r}")
        setter(value)


class QueueDataset(slots.QueueDataset):
    """Reads its files anew on each pass."""

    def init(self, **kwargs: Any) -> None:
        """Set `batch_size`, by default 1, `thread_num`, `use_var` and `pipe_command`."""
        _configure(self, {"batch_size": 1} | kwargs)


class InMemoryDataset(slots.InMemoryDataset):
    """Reads its files once, in `load_into_memory`, and can shuffle the samples."""

    def init(self, **kwargs: Any) -> None:
        """Set `batch_size`, by default 1, `thread_num`, `use_var` and `pipe_command`."""
        _configure(self, {"batch_size": 1} | kwargs)

    def update_settings(self, **kwargs: Any) -> None:
        """Change some of what `init` set."""
        _configure(self, kwargs)

    _init_distributed_settings = update_settings

    def load_into_memory(self, is_shuffle: bool = False) -> None:
        """Add the samples of the files to those in memory."""
        super().load_into_memory()
        if is_shuffle:
            self.local_shuffle()
