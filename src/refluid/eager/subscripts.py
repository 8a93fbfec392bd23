"""`tensor[...]`, read and written at once."""

from typing import Any

import numpy as np
import torch

from refluid.eager.explain import SizedBy
from refluid.errors import RangeError, ShapeError, user_source
from refluid.ir import Variable, VarType
from refluid.values import dense, to_torch


def _part(part: Any, device: torch.device) -> Any:
    if isinstance(part, slice) or part.__class__ is int:
        return part
    if isinstance(part, Variable):
        index = dense(vars(part)["_data"])
        # A scalar has the shape [1], and drops its axis as an integer does.
        return int(index) if index.shape == (1,) and index.dtype != torch.bool else index
    return to_torch(np.array(part)).to(device) if np.ndim(part) else part


def _parts(item: Any, device: torch.device) -> tuple[Any, ...]:
    return tuple(_part(part, device) for part in (item if isinstance(item, tuple) else (item,)))


def _positions(data: torch.Tensor, parts: tuple[Any, ...]) -> torch.Tensor:
    """The flat places that a subscript names, by NumPy's rules, which allow negative steps."""
    plain = tuple(part.numpy(force=True) if torch.is_tensor(part) else part for part in parts)
    try:
        places = np.arange(data.numel()).reshape(data.shape)[plain]
    except (IndexError, TypeError, ValueError) as error:
        raise RangeError(
            f"a tensor of the shape {list(data.shape)} cannot take this subscript: {error}",
            details=source.describe("used") if (source := user_source()) else (),
            fix="give at most one index for each axis, an integer below that axis's size",
        ) from None
    return to_torch(places).to(data.device)


def read(data: Any, item: Any) -> torch.Tensor | None:
    """The part of a plain tensor that a subscript names; None for another kind of value."""
    if data.__class__ is not torch.Tensor:
        return None
    parts = _parts(item, data.device)
    try:
        value: torch.Tensor = data[parts]
    except (IndexError, TypeError, ValueError, RuntimeError):
        value = data.take(_positions(data, parts))
    return value if value.ndim else value.reshape(1)


def sized_by(item: Any, value: torch.Tensor) -> SizedBy | None:
    masked = isinstance(item, Variable) and item.dtype == VarType.BOOL
    return SizedBy("a mask in a subscript", len(value), user_source()) if masked else None


def written(data: torch.Tensor, item: Any, value: Any) -> torch.Tensor:
    """A copy with `value` at the subscript, so that what was computed before keeps its inputs."""
    new = dense(vars(value)["_data"]) if isinstance(value, Variable) else to_torch(value)
    new, parts, result = new.to(data), _parts(item, data.device), data.clone()
    new = new.reshape(()) if new.numel() == 1 else new
    try:
        result[parts] = new
    except (IndexError, TypeError, ValueError, RuntimeError):
        places = _positions(data, parts)
        try:
            return data.put(places, new.broadcast_to(places.shape))
        except RuntimeError:
            raise ShapeError(
                f"cannot assign values of the shape {list(new.shape)} "
                f"to a part of the shape {list(places.shape)}"
            ) from None
    return result
