"""Losses, and measures of a model's quality."""

from refluid.api.common import checked as _checked
from refluid.api.fluid.layers.loss.classification import *
from refluid.api.fluid.layers.loss.metrics import *
from refluid.api.fluid.layers.loss.ranking import *
from refluid.api.fluid.layers.loss.regression import *
from refluid.build.losses import *

_checked.check_operands(globals())
