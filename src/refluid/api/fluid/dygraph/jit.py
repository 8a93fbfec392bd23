"""`paddle.fluid.dygraph.jit`."""

from refluid.jit import TracedLayer, TranslatedLayer, load, not_to_static, save, to_static
from refluid.jit.functions import declarative

__all__ = [
    "TracedLayer",
    "TranslatedLayer",
    "declarative",
    "load",
    "not_to_static",
    "save",
    "to_static",
]
