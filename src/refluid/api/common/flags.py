"""Paddle's FLAGS_*. They live in the environment, where child processes see them too."""

import os
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any

from refluid.errors import ArgumentError, nearest

_DEFAULTS: dict[str, Any] = {
    "FLAGS_allocator_strategy": "auto_growth",
    "FLAGS_benchmark": False,
    "FLAGS_check_nan_inf": False,
    "FLAGS_conv_workspace_size_limit": 512,
    "FLAGS_cpu_deterministic": False,
    "FLAGS_cudnn_batchnorm_spatial_persistent": False,
    "FLAGS_cudnn_deterministic": False,
    "FLAGS_cudnn_exhaustive_search": False,
    "FLAGS_eager_delete_tensor_gb": 0.0,
    "FLAGS_enable_parallel_graph": False,
    "FLAGS_fast_eager_deletion_mode": True,
    "FLAGS_fraction_of_gpu_memory_to_use": 0.92,
    "FLAGS_free_idle_chunk": False,
    "FLAGS_free_when_no_cache_hit": False,
    "FLAGS_max_inplace_grad_add": 0,
    "FLAGS_memory_fraction_of_eager_deletion": 1.0,
    "FLAGS_paddle_num_threads": 1,
    "FLAGS_selected_gpus": "",
    "FLAGS_sync_nccl_allreduce": True,
    "FLAGS_use_mkldnn": False,
    "FLAGS_use_system_allocator": False,
}


class Flags(MutableMapping[str, Any]):
    """Any FLAGS_ name may be set: most of them only tuned Paddle's engine."""

    def __getitem__(self, name: str) -> Any:
        if name not in os.environ:
            return _DEFAULTS[name]
        text, kind = os.environ[name], type(_DEFAULTS.get(name, ""))
        return text.lower() in ("1", "true") if kind is bool else kind(text)

    def __setitem__(self, name: str, value: Any) -> None:
        if not name.startswith("FLAGS_"):
            raise ArgumentError(f"`{name}` is not a flag", fix=f"did you mean `FLAGS_{name}`?")
        os.environ[name] = str(int(value) if isinstance(value, bool) else value)

    def __delitem__(self, name: str) -> None:
        del os.environ[name]

    def __iter__(self) -> Iterator[str]:
        return iter({*_DEFAULTS, *(name for name in os.environ if name.startswith("FLAGS_"))})

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def is_public(self, name: str) -> bool:
        return name in self


def set_flags(flags: Mapping[str, Any]) -> None:
    """Set flags from a dict, such as {"FLAGS_check_nan_inf": True}."""
    if not isinstance(flags, Mapping):
        raise ArgumentError(f"set_flags needs a dict, not a {type(flags).__name__}")
    Flags().update(flags)


def get_flags(flags: str | Iterable[str]) -> dict[str, Any]:
    """The values of one flag or of several, by name."""
    names, known = [flags] if isinstance(flags, str) else list(flags), Flags()
    for name in names:
        if name not in known:
            close = nearest(name, known)
            raise ArgumentError(
                f"there is no flag `{name}`", fix=close and f"did you mean `{close}`?"
            )
    return {name: known[name] for name in names}
