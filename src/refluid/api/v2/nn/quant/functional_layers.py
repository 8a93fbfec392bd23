"""Functions as Layers, so that quantization can find them in a model."""

from collections.abc import Callable
from typing import Any, ClassVar

from refluid.api.v2 import tensor
from refluid.eager.layer import Layer
from refluid.ir import Variable

__all__ = [
    "FloatFunctionalLayer",
    "add",
    "concat",
    "divide",
    "flatten",
    "multiply",
    "reshape",
    "subtract",
    "transpose",
]


class FloatFunctionalLayer(Layer):
    """A Layer that calls one function of tensors."""

    _function: ClassVar[Callable[..., Variable]]

    def forward(self, *args: Any, **kwargs: Any) -> Variable:
        return type(self)._function(*args, **kwargs)


def _layer_of(name: str) -> type[FloatFunctionalLayer]:
    members = {"_function": getattr(tensor, name), "__doc__": f"`paddle.{name}` as a Layer."}
    return type(name, (FloatFunctionalLayer,), {**members, "__module__": __name__})


add, subtract, multiply, divide = map(_layer_of, ("add", "subtract", "multiply", "divide"))
reshape, transpose, concat, flatten = map(_layer_of, ("reshape", "transpose", "concat", "flatten"))
