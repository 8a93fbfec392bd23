"""The layers of neural networks."""

from refluid.api.common import checked as _checked
from refluid.api.fluid.layers.nn.clicks import *
from refluid.api.fluid.layers.nn.convolution import *
from refluid.api.fluid.layers.nn.dense import *
from refluid.api.fluid.layers.nn.embeddings import *
from refluid.api.fluid.layers.nn.features import *
from refluid.api.fluid.layers.nn.normalization import *
from refluid.api.fluid.layers.nn.pooling import *
from refluid.api.fluid.layers.nn.rearrange import *
from refluid.api.fluid.layers.nn.resizing import *
from refluid.build.images import *
from refluid.build.noise import *
from refluid.build.spectral_norm import *

_checked.check_operands(globals())
