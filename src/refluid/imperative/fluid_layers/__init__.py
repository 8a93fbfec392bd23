"""The layers of `fluid.dygraph`."""

from refluid.imperative.fluid_layers.dense import *
from refluid.imperative.fluid_layers.images import *
from refluid.imperative.fluid_layers.losses import *
from refluid.imperative.fluid_layers.normalization import *
