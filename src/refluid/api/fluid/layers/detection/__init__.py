"""Layers for object detection."""

from refluid.api.common import checked as _checked
from refluid.api.fluid.layers.detection.boxes import *
from refluid.api.fluid.layers.detection.nms import *
from refluid.api.fluid.layers.detection.priors import *
from refluid.api.fluid.layers.detection.proposals import *
from refluid.api.fluid.layers.detection.roi import *
from refluid.api.fluid.layers.detection.training import *

_checked.check_operands(globals())
