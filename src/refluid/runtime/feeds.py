"""What users feed and fetch, to and from run-time values."""

from collections.abc import Mapping
from typing import Any

import torch

from refluid.ir import Program
from refluid.values import LoDTensor, Ragged, TensorArray, dense, to_numpy, to_torch


def read_feed(program: Program, feed: Mapping[str, Any], device: torch.device) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, given in feed.items():
        value = given.value if isinstance(given, LoDTensor) else to_torch(given)
        if isinstance(value, Ragged):
            value.lod.check(len(value.data), f"the feed `{name}`")
            values[name] = value.with_data(value.data.to(device))
        elif value is not None:
            values[name] = value.to(device)
    return values


def as_fetched(value: Any, return_numpy: bool) -> Any:
    if value is None:
        return None
    if isinstance(value, TensorArray):
        return [as_fetched(item, return_numpy) for item in value]
    if return_numpy:
        return to_numpy(dense(value))
    data = dense(value).detach().clone()
    return LoDTensor.holding(value.with_data(data) if isinstance(value, Ragged) else data)
