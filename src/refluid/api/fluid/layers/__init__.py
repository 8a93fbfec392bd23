"""The thin functions that users call. Each topic's `__all__` is its part of `fluid.layers`."""

from refluid.api.fluid.layers.detection import *
from refluid.api.fluid.layers.loss import *
from refluid.api.fluid.layers.nn import *
from refluid.api.fluid.layers.recurrent import *
from refluid.api.fluid.layers.sequence import *
from refluid.build.control import *
from refluid.build.math import *
from refluid.build.tensor import *
