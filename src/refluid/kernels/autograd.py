"""What kernels with a derivative of their own share."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor


class Function(torch.autograd.Function):
    """The base of a kernel with a derivative of its own. torch leaves `apply` without types."""

    if TYPE_CHECKING:

        @classmethod
        def apply(cls, *args: Any, **kwargs: Any) -> Any: ...


def needs_gradient(*tensors: Tensor | None) -> bool:
    """If not, a loop need keep nothing for a backward pass, nor go through an autograd Function."""
    return torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in tensors)
