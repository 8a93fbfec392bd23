"""From imperative code to a Program, and from a saved Program back to a Layer."""

from refluid.jit.functions import StaticFunction, declarative, not_to_static, to_static
from refluid.jit.loading import TranslatedLayer, load
from refluid.jit.saving import save
from refluid.jit.traced_layer import TracedLayer
from refluid.jit.translator import (
    ProgramTranslator,
    dygraph_to_static_func,
    set_code_level,
    set_verbosity,
)

__all__ = [
    "ProgramTranslator",
    "StaticFunction",
    "TracedLayer",
    "TranslatedLayer",
    "declarative",
    "dygraph_to_static_func",
    "load",
    "not_to_static",
    "save",
    "set_code_level",
    "set_verbosity",
    "to_static",
]
