"""Paddle's FLAGS_*. They live in the environment, where child processes see them too."""

import difflib
import os
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from typing import TypeAlias

import torch

from refluid.errors import ArgumentError, UnsupportedError, nearest

FlagValue: TypeAlias = bool | int | float | str

HONOURED: dict[str, FlagValue] = {
    "FLAGS_check_nan_inf": False,
    "FLAGS_check_nan_inf_level": 0,  # Above 0, Paddle 2.4 only logged what it found.
    "FLAGS_fast_check_nan_inf": False,
    "FLAGS_cudnn_deterministic": False,
    "FLAGS_selected_gpus": "",
}
# Any value but this one would change a result, in a way that refluid lacks.
REFUSED: dict[str, FlagValue] = {
    "FLAGS_reader_queue_speed_test_mode": False,
    "FLAGS_set_to_1d": True,
}
# These tuned Paddle's memory, threads, logs and choice of kernels. At most they change rounding.
HARMLESS: dict[str, FlagValue] = {
    "FLAGS_allocator_strategy": "auto_growth",
    "FLAGS_benchmark": False,
    "FLAGS_call_stack_level": 1,
    "FLAGS_conv_workspace_size_limit": 512,
    "FLAGS_cpu_deterministic": False,
    "FLAGS_cudnn_batchnorm_spatial_persistent": False,
    "FLAGS_cudnn_exhaustive_search": False,
    "FLAGS_eager_delete_scope": True,
    "FLAGS_eager_delete_tensor_gb": 0.0,
    "FLAGS_enable_cublas_tensor_op_math": False,
    "FLAGS_enable_parallel_graph": False,
    "FLAGS_enable_rpc_profiler": False,
    "FLAGS_fast_eager_deletion_mode": True,
    "FLAGS_fraction_of_cpu_memory_to_use": 1.0,
    "FLAGS_fraction_of_gpu_memory_to_use": 0.92,
    "FLAGS_free_idle_chunk": False,
    "FLAGS_free_when_no_cache_hit": False,
    "FLAGS_fuse_parameter_groups_size": 1,
    "FLAGS_fuse_parameter_memory_size": -1.0,
    "FLAGS_init_allocated_mem": False,
    "FLAGS_initial_cpu_memory_in_mb": 500,
    "FLAGS_inner_op_parallelism": 0,
    "FLAGS_max_inplace_grad_add": 0,
    "FLAGS_memory_fraction_of_eager_deletion": 1.0,
    "FLAGS_multiple_of_cupti_buffer_size": 1,
    "FLAGS_paddle_num_threads": 1,
    "FLAGS_pe_profile_fname": "",
    "FLAGS_print_sub_graph_dir": "",
    "FLAGS_sort_sum_gradient": False,
    "FLAGS_sync_nccl_allreduce": True,
    "FLAGS_tracer_profile_fname": "xxgperf",
    "FLAGS_use_mkldnn": False,
    "FLAGS_use_pinned_memory": True,
    "FLAGS_use_system_allocator": False,
}
_DEFAULTS = HONOURED | REFUSED | HARMLESS


def _parsed(name: str, text: str) -> FlagValue:
    kind = type(_DEFAULTS.get(name, ""))
    if kind is bool:
        return text.lower() in ("1", "true", "t", "yes", "y")
    try:
        return kind(text)
    except ValueError:
        raise ArgumentError(f"`{name}` must be a number, but it is {text!r}") from None


def _require_supported(name: str, value: FlagValue) -> None:
    if name in REFUSED and value != REFUSED[name]:
        raise UnsupportedError(f"refluid does not support {name}={value}", fix="leave it unset")


class Flags(MutableMapping[str, FlagValue]):
    """The flags by name. Each release of Paddle added some for its engine, so any name may be set."""

    def __getitem__(self, name: str) -> FlagValue:
        return _parsed(name, os.environ[name]) if name in os.environ else _DEFAULTS[name]

    def __setitem__(self, name: str, value: FlagValue) -> None:
        if not name.startswith("FLAGS_"):
            raise ArgumentError(f"`{name}` is not a flag", fix=f"did you mean `FLAGS_{name}`?")
        if name not in _DEFAULTS and (meant := difflib.get_close_matches(name, HONOURED, 1, 0.9)):
            raise ArgumentError(f"there is no flag `{name}`", fix=f"did you mean `{meant[0]}`?")
        text = str(int(value) if isinstance(value, bool) else value)
        _require_supported(name, _parsed(name, text))
        os.environ[name] = text
        apply_flags()

    def __delitem__(self, name: str) -> None:
        del os.environ[name]
        apply_flags()

    def __iter__(self) -> Iterator[str]:
        return iter({*_DEFAULTS, *(name for name in os.environ if name.startswith("FLAGS_"))})

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def is_public(self, name: str) -> bool:
        return name in self


@dataclass(slots=True)
class _InEffect:
    check_nan_inf: bool = False


in_effect = _InEffect()  # The environment is too slow to ask at each operator.


def apply_flags() -> None:
    """Act on the flags. This happens when one is set, a run is planned, or imperative mode begins."""
    flags = Flags()
    for name in REFUSED:
        _require_supported(name, flags[name])
    checks = flags["FLAGS_check_nan_inf"] and not flags["FLAGS_check_nan_inf_level"]
    in_effect.check_nan_inf = bool(checks or flags["FLAGS_fast_check_nan_inf"])
    if "FLAGS_cudnn_deterministic" in os.environ:
        torch.backends.cudnn.deterministic = bool(flags["FLAGS_cudnn_deterministic"])


def set_flags(flags: Mapping[str, FlagValue]) -> None:
    """Set flags from a dict, such as {"FLAGS_check_nan_inf": True}."""
    if not isinstance(flags, Mapping):
        raise ArgumentError(f"set_flags needs a dict, not a {type(flags).__name__}")
    Flags().update(flags)


def get_flags(flags: str | Iterable[str]) -> dict[str, FlagValue]:
    """The values of one flag or of several, by name."""
    names, known = [flags] if isinstance(flags, str) else list(flags), Flags()
    for name in names:
        if name not in known:
            close = nearest(name, known)
            raise ArgumentError(
                f"there is no flag `{name}`", fix=close and f"did you mean `{close}`?"
            )
    return {name: known[name] for name in names}
