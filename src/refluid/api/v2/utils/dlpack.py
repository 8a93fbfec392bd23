"""`paddle.utils.dlpack`: sharing a tensor's memory with other libraries."""

from typing import Any

import torch.utils.dlpack

from refluid.eager import Tensor, require_imperative
from refluid.values import dense

__all__ = ["from_dlpack", "to_dlpack"]


def to_dlpack(x: Tensor) -> Any:
    """A DLPack capsule of the tensor's memory, which may be used once."""
    require_imperative("paddle.utils.dlpack.to_dlpack")
    return dense(x._data).detach().__dlpack__()


def from_dlpack(dlpack: Any) -> Tensor:
    """A tensor over the memory of a capsule, or of any object that has `__dlpack__`."""
    require_imperative("paddle.utils.dlpack.from_dlpack")
    return Tensor.holding(torch.atleast_1d(torch.utils.dlpack.from_dlpack(dlpack)))
