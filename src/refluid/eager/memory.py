"""Which tensors share memory, and what a write to one does to the others.

A kernel's result may be a torch view of its input. That is safe as long as nobody writes to either,
so a write gives the tensor a new value, and leaves the old memory alone. There are two exceptions.

A *mutable* tensor is written where it lies: a parameter by its optimizer, or a borrowed array by
the script. No result may be a view of one, so such results are copied.

Paddle 2's *views*, from `reshape` and its kin and from `detach`, are meant to see each other's
writes. They form a family, and a write to one member is handed on to the rest.
"""

import weakref
from typing import TYPE_CHECKING

import torch

from refluid.eager import gradients

if TYPE_CHECKING:
    from refluid.eager.tensor import Tensor

_SWEEP_EVERY = 64


def unshared(value: torch.Tensor, mutable: torch.Tensor) -> torch.Tensor:
    """The value, or a copy of it if it lies in the mutable tensor's memory."""
    shares = value.untyped_storage().data_ptr() == mutable.untyped_storage().data_ptr()
    return value.clone() if shares else value


def own(tensor: "Tensor") -> torch.Tensor:
    """A tensor's value, such that later writes to the tensor do not reach it."""
    data: torch.Tensor = tensor._data
    return data.clone() if tensor._mutable else data


def make_mutable(tensor: "Tensor") -> None:
    """Move a tensor to memory of its own, so that it can be written there."""
    if not tensor._mutable and tensor._data.__class__ is torch.Tensor:
        tensor._data.data = tensor._data.detach().clone()
    tensor._mutable = True


def add_view(view: "Tensor", base: "Tensor", detached: bool) -> None:
    """Make `view` one of the family of `base`. A `detached` one shares its values only."""
    family = base._family
    if family is None:
        family = base._family = [weakref.ref(base)]
    elif not len(family) % _SWEEP_EVERY:
        family[:] = [member for member in family if member() is not None]
    family.append(weakref.ref(view))
    view._family, view._mutable = family, base._mutable
    view._lineage = object() if detached else base._lineage


def store(tensor: "Tensor", value: object, fresh: bool) -> None:
    """Give a tensor a new value. `fresh`: nothing else holds the value's memory."""
    old = tensor._data
    if value is old:
        return
    tensor._attached = tensor._origins = None
    if not (isinstance(value, torch.Tensor) and isinstance(old, torch.Tensor)):
        tensor._data = value
    elif tensor._borrowed and not value.requires_grad and _alike(old, value):
        old.data.copy_(value)
    elif tensor._persistable or _stays_leaf(old, value):  # Hooks and optimizers know that leaf.
        old.data = value.detach() if fresh else value.detach().clone()
    elif old.requires_grad and not torch.is_grad_enabled() and _alike(old, value):
        tensor._data, tensor._mutable = _with_history(value, old), False
    else:
        tensor._data, tensor._mutable, tensor._borrowed = value, False, False
        tensor._steps = tensor._densifier = None
        if value.requires_grad:
            gradients.follow(weakref.ref(tensor))
        elif old.requires_grad and old.is_leaf:
            tensor._data = value.detach().requires_grad_(value.is_floating_point())
    if tensor._family is not None:
        update_family(tensor)


def _with_history(values: torch.Tensor, old: torch.Tensor) -> torch.Tensor:
    """New values, through which a gradient goes where it went from the old ones."""
    with torch.enable_grad():
        result = old.clone()
    result.data = values.detach()
    return result


def _stays_leaf(old: torch.Tensor, new: torch.Tensor) -> bool:
    return old.requires_grad and old.is_leaf and not new.requires_grad and _alike(old, new)


def _alike(one: torch.Tensor, other: torch.Tensor) -> bool:
    return (one.shape, one.dtype, one.device) == (other.shape, other.dtype, other.device)


def _members(tensor: "Tensor") -> list["Tensor"]:
    return [member for ref in tensor._family or () if (member := ref()) is not None]


def update_family(written: "Tensor") -> None:
    """Hand a tensor's new values on to its views, and to what it is a view of."""
    members, new = _members(written), written._data
    others = [member for member in members if member is not written]
    fits = isinstance(new, torch.Tensor) and all(
        (member._data.numel(), member._data.dtype) == (new.numel(), new.dtype) for member in others
    )
    if not (others and fits):  # Alone, or now of another size: it has left the family.
        if written._family is not None:
            written._family[:] = map(weakref.ref, others)
        written._family = None
        return
    for member in others:
        old = member._data
        value = new.reshape(old.shape)
        if member._persistable or (old.requires_grad and old.is_leaf):
            old.data = value.detach().clone()
            continue
        member._mutable = written._mutable
        follows = member._lineage is written._lineage and member._attached is None
        if follows and torch.is_grad_enabled():
            member._data = value
        else:
            member._data = _with_history(value, old)


def invalidate_saved(written: "Tensor") -> None:
    """Have a backward pass refuse the tensors whose values a write is about to replace for good."""
    for tensor in _members(written) or [written]:
        data = tensor._data
        keeps_leaf = tensor._persistable or (
            getattr(data, "is_leaf", False) and not (tensor is written and torch.is_grad_enabled())
        )
        if keeps_leaf and isinstance(data, torch.Tensor) and data.requires_grad:
            torch.autograd.graph.increment_version(data)
