"""The layers of neural networks."""

from refluid.layers.nn.dense import *
