"""`paddle.fluid.contrib.slim.quantization`. Paddle 2's imperative classes join it as an alias."""

from refluid.api.fluid.contrib.slim.quantization.post_training_quantization import *
from refluid.api.fluid.contrib.slim.quantization.quantization_pass import *
