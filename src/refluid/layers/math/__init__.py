"""Arithmetic layers, and Python's operators on variables."""

from refluid.layers.math.elementwise import *
from refluid.layers.math.reduce import *
