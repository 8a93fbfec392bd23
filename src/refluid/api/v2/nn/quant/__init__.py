"""`paddle.nn.quant`."""

from refluid.api.v2.nn.quant import quant_layers
from refluid.api.v2.nn.quant.functional_layers import *
from refluid.api.v2.nn.quant.quant_layers import QuantStub
