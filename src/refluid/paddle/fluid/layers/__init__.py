"""`paddle.fluid.layers`."""

from refluid.layers import *
