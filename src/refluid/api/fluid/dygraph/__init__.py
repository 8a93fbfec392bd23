"""`paddle.fluid.dygraph`."""

from refluid.api.fluid import dygraph_utils
from refluid.api.fluid.dygraph.amp import *
from refluid.api.fluid.dygraph.base import *
from refluid.api.fluid.dygraph.jit import *
from refluid.api.fluid.dygraph.nn import *
from refluid.api.fluid.dygraph.parallel import *
from refluid.api.fluid.training.decays import *
from refluid.api.fluid.training.epoch_decays import *
from refluid.eager import Layer, LayerList, ParameterList, Sequential
from refluid.eager.files import load_dygraph, save_dygraph
