"""From a Layer to a Program by tracing, and from a saved Program back to a Layer."""

from refluid.jit.functions import StaticFunction, not_to_static, to_static
from refluid.jit.saving import TracedLayer, TranslatedLayer, load, save

__all__ = [
    "StaticFunction",
    "TracedLayer",
    "TranslatedLayer",
    "load",
    "not_to_static",
    "save",
    "to_static",
]
