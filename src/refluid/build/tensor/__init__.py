"""Layers that make tensors, or move their elements about."""

from refluid.build.tensor.creation import *
from refluid.build.tensor.distributions import *
from refluid.build.tensor.indexing import *
from refluid.build.tensor.patterns import *
from refluid.build.tensor.random import *
from refluid.build.tensor.shaping import *
from refluid.build.tensor.subscript import *
