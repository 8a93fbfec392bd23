"""The tensor functions of Paddle 2.2. Each topic's `__all__` is its part of `paddle`."""

from refluid.api.v2.tensor.creation import *
from refluid.api.v2.tensor.dtypes import *
from refluid.api.v2.tensor.elementwise import *
from refluid.api.v2.tensor.indexing import *
from refluid.api.v2.tensor.methods import *
from refluid.api.v2.tensor.printing import *
from refluid.api.v2.tensor.products import *
from refluid.api.v2.tensor.random import *
from refluid.api.v2.tensor.reductions import *
from refluid.api.v2.tensor.search import *
from refluid.api.v2.tensor.shaping import *
