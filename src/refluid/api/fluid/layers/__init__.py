"""`paddle.fluid.layers`. Each topic's `__all__` is its part of it."""

from refluid.api.common import checked as _checked
from refluid.api.common import unique_name
from refluid.api.fluid import core
from refluid.api.fluid.layers import utils
from refluid.api.fluid.layers.detection import *
from refluid.api.fluid.layers.inputs import *
from refluid.api.fluid.layers.loss import *
from refluid.api.fluid.layers.nn import *
from refluid.api.fluid.layers.recurrent import *
from refluid.api.fluid.layers.rowwise import *
from refluid.api.fluid.layers.sequence import *
from refluid.api.fluid.training.schedules import *
from refluid.api.fluid.training.schedules import _decay_step_counter
from refluid.build.control import *
from refluid.build.math import *
from refluid.build.tensor import *
from refluid.data.reader_layers import create_py_reader_by_data, double_buffer, py_reader, read_file
from refluid.io.operators import load
from refluid.ir import Variable

_checked.check_operands(globals())
