"""Many small reads of one large tensor, such as a recurrence makes, with one large gradient.

By itself each read would give a gradient of the whole tensor's size, nearly all zeros. These forms
give the same values and the same sum.
"""

from typing import TYPE_CHECKING, NamedTuple

import torch

from refluid.settings import is_plain

if TYPE_CHECKING:
    from refluid.eager.tensor import Tensor

_STEPS = range(8, 2049)  # Lengths of an axis that pay for cutting all of it at once.
_LARGE_TABLE = 1 << 18
_ROWS_PER_ID = 32
_WHOLE = slice(None)


class Steps(NamedTuple):
    """The slices of a value along an axis that have not been read yet; None before the second read."""

    data: torch.Tensor
    axis: int
    unread: dict[int, torch.Tensor] | None


def step_of(tensor: "Tensor", parts: tuple[object, ...]) -> torch.Tensor | None:
    """`tensor[:, t]` and the like, from one cut along that axis; or None to read it by itself."""
    data = tensor._data
    if data.grad_fn is None or tensor._mutable or not torch.is_grad_enabled():
        return None
    chosen = [(axis, part) for axis, part in enumerate(parts) if part != _WHOLE]
    if len(chosen) != 1 or len(parts) > data.ndim:
        return None
    ((axis, index),) = chosen
    if not isinstance(index, int) or data.shape[axis] not in _STEPS:
        return None
    steps = tensor._steps
    if steps is None or steps.data is not data or steps.axis != axis:
        tensor._steps = None if is_plain() else Steps(data, axis, None)
        return None
    unread = steps.unread
    if unread is None:
        unread = dict(enumerate(data.unbind(axis)))
        tensor._steps = Steps(data, axis, unread)
    return unread.pop(index + data.shape[axis] if index < 0 else index, None)


def _make_dense(data: torch.Tensor) -> None:
    if (gradient := data.grad) is not None and gradient.is_sparse:
        data.grad = torch.zeros_like(data).add_(gradient)


def gathers_rows(table: "Tensor", ids: "Tensor", is_sparse: bool) -> bool:
    """Whether a lookup should give a sparse gradient: if asked to, or if a hook will make it dense."""
    if is_sparse:
        if table._densifier:
            table._densifier.remove()
        table._densifier = False  # Its optimizer may tell sparse gradients from dense ones.
        return True
    data = table._data
    if table._densifier is False or not (table._persistable and data.__class__ is torch.Tensor):
        return False
    is_few = data.numel() >= _LARGE_TABLE and ids.size * _ROWS_PER_ID <= len(data)
    if not (is_few and data.requires_grad and data.is_leaf) or is_plain():
        return False
    if table._densifier is None:
        table._densifier = data.register_post_accumulate_grad_hook(_make_dense)
    return True
