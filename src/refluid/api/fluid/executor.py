"""`paddle.fluid.executor`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from refluid.errors import MissingValueError
from refluid.runtime import Executor, FetchHandler
from refluid.values import LoDTensor, Scope, global_scope, scope_guard

__all__ = ["Executor", "FetchHandler", "global_scope", "scope_guard"]


def as_numpy(tensor: LoDTensor | list[Any]) -> NDArray[Any] | list[Any] | None:
    """A copy of a tensor's values, or of each in a list. One without a value gives None."""
    if isinstance(tensor, list):
        return [as_numpy(item) for item in tensor]
    return np.array(tensor) if tensor._is_initialized() else None


def _fetch_var(name: str, scope: Scope | None = None, return_numpy: bool = True) -> Any:
    """A persistable variable's values, or else the LoDTensor through which they can be set."""
    cell = (scope or global_scope()).find_var(name)
    if cell is None:
        raise MissingValueError(
            f"the scope has no variable `{name}`: it keeps only persistable ones that have been run"
        )
    return as_numpy(cell.get_tensor()) if return_numpy else cell.get_tensor()
