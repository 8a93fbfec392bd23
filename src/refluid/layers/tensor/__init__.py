"""Layers that make tensors, or move their elements about."""

from refluid.layers.tensor.creation import *
from refluid.layers.tensor.distributions import *
from refluid.layers.tensor.indexing import *
from refluid.layers.tensor.inputs import *
from refluid.layers.tensor.patterns import *
from refluid.layers.tensor.random import *
from refluid.layers.tensor.shaping import *
from refluid.layers.tensor.subscript import *
