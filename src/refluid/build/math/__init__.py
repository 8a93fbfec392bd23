"""Arithmetic layers, and Python's operators on variables."""

from refluid.build.math.activation import *
from refluid.build.math.elementwise import *
from refluid.build.math.operators import *
from refluid.build.math.products import *
from refluid.build.math.reduce import *
