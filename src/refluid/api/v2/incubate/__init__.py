"""`paddle.incubate`."""

from refluid.api.v2.incubate import nn
from refluid.api.v2.incubate.operators import *
from refluid.api.v2.incubate.optimizer import *
