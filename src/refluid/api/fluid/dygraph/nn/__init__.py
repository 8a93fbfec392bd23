"""The layers of `fluid.dygraph`."""

from refluid.api.common.normalization import *
from refluid.api.fluid.dygraph.nn.dense import *
from refluid.api.fluid.dygraph.nn.images import *
from refluid.api.fluid.dygraph.nn.losses import *
from refluid.api.fluid.dygraph.nn.normalization import *
from refluid.eager import Layer
