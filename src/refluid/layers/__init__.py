"""The thin functions that users call. Each topic's `__all__` is its part of `fluid.layers`."""

from refluid.layers.control import *
from refluid.layers.detection import *
from refluid.layers.loss import *
from refluid.layers.math import *
from refluid.layers.nn import *
from refluid.layers.recurrent import *
from refluid.layers.sequence import *
from refluid.layers.tensor import *
from refluid.layers.v2 import tensor as _methods  # noqa: F401  Gives Variables their methods.
