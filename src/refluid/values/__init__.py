"""Run-time values, and the places where they live."""

from refluid.values.arrays import to_numpy, to_torch
from refluid.values.kinds import (
    Ragged,
    RankTable,
    SelectedRows,
    TensorArray,
    Value,
    dense,
    host_copy,
    moved,
    pinned,
    sent,
)
from refluid.values.lod import LoD
from refluid.values.lod_tensor import LoDTensor, create_lod_tensor
from refluid.values.places import (
    CPUPlace,
    CUDAPinnedPlace,
    CUDAPlace,
    Place,
    cpu_places,
    cuda_device_count,
    cuda_pinned_places,
    cuda_places,
    is_compiled_with_cuda,
)
from refluid.values.scope import Cell, Scope, global_scope, scope_guard

__all__ = [
    "CPUPlace",
    "CUDAPinnedPlace",
    "CUDAPlace",
    "Cell",
    "LoD",
    "LoDTensor",
    "Place",
    "Ragged",
    "RankTable",
    "Scope",
    "SelectedRows",
    "TensorArray",
    "Value",
    "cpu_places",
    "create_lod_tensor",
    "cuda_device_count",
    "cuda_pinned_places",
    "cuda_places",
    "dense",
    "global_scope",
    "host_copy",
    "is_compiled_with_cuda",
    "moved",
    "pinned",
    "scope_guard",
    "sent",
    "to_numpy",
    "to_torch",
]
