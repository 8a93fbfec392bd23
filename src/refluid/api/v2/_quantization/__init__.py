"""Quantizing a Layer. Paddle offers these classes in `paddle.fluid.contrib.slim.quantization`."""

from refluid.api.v2._quantization.aware import *
from refluid.api.v2._quantization.calibrated import *
from refluid.api.v2._quantization.quantizers import *
