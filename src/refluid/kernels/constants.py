"""Weights that will never change, from which kernels may keep the forms that they read fastest."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from torch import Tensor

T = TypeVar("T")


def as_constant(weight: Tensor) -> Tensor:
    """The same memory, with the promise that nothing writes to it. Its forms last as long as it does."""
    constant = weight.detach()
    vars(constant)["forms"] = {}
    return constant


def forms_of(weight: Tensor) -> dict[Hashable, Any] | None:
    """None if the weight may change."""
    return getattr(weight, "forms", None)


def prepared(weight: Tensor, prepare: Callable[[Tensor], T]) -> T:
    """`prepare(weight)`, which for a constant is worked out once."""
    forms = forms_of(weight)
    if forms is None:
        return prepare(weight)
    if prepare not in forms:
        forms[prepare] = prepare(weight)
    form: T = forms[prepare]
    return form
