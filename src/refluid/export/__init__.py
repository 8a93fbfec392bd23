"""Programs as ONNX graphs of standard operators."""

from refluid.export import lowerings
from refluid.export.graph import Sym, constant, op
from refluid.export.model import Lowered, lod_name
from refluid.export.program import input_spec, lower, unlowered
from refluid.export.table import LOWERINGS, lowers

__all__ = [
    "LOWERINGS",
    "Lowered",
    "Sym",
    "constant",
    "input_spec",
    "lod_name",
    "lower",
    "lowerings",
    "lowers",
    "op",
    "unlowered",
]
