"""`paddle.nn.functional`: Paddle 2's signatures for the operators of neural networks."""

from refluid.layers.v2.functional.activation import *
from refluid.layers.v2.functional.classification import *
from refluid.layers.v2.functional.convolution import *
from refluid.layers.v2.functional.dense import *
from refluid.layers.v2.functional.distances import *
from refluid.layers.v2.functional.images import *
from refluid.layers.v2.functional.noise import *
from refluid.layers.v2.functional.normalization import *
from refluid.layers.v2.functional.pooling import *
