"""Arithmetic layers, and Python's operators on variables."""

from refluid.layers.math.activation import *
from refluid.layers.math.elementwise import *
from refluid.layers.math.operators import *
from refluid.layers.math.products import *
from refluid.layers.math.reduce import *
