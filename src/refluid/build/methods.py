"""The methods that compute: Tensor inherits them, and a Variable borrows them."""

import functools
from collections.abc import Callable
from typing import Any

from refluid.build.functions import (
    creation,
    dtypes,
    elementwise,
    indexing,
    linalg,
    products,
    random,
    reductions,
    search,
    shaping,
)
from refluid.build.functions.assignment import assign_to
from refluid.build.math import operators
from refluid.build.tensor.subscript import subscript
from refluid.ir import Variable


class Methods(
    operators.Methods,
    creation.Methods,
    dtypes.Methods,
    elementwise.Methods,
    indexing.Methods,
    linalg.Methods,
    products.Methods,
    random.Methods,
    reductions.Methods,
    search.Methods,
    shaping.Methods,
):
    """Python's operators, subscripts, and each topic's functions."""

    __getitem__ = subscript
    __setitem__ = assign_to


def bound_to(variable: Variable, name: str) -> Callable[..., Any]:
    """A method of a Variable. It builds in that one's Program, even outside its program_guard."""
    function = getattr(Methods, name)

    @functools.wraps(function)
    def method(*args: Any, **kwargs: Any) -> Any:
        with operators.in_program_of(variable):
            return function(variable, *args, **kwargs)

    return method
