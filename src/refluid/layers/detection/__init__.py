"""Layers for object detection."""

from refluid.layers.detection.boxes import *
from refluid.layers.detection.nms import *
from refluid.layers.detection.priors import *
from refluid.layers.detection.proposals import *
from refluid.layers.detection.roi import *
from refluid.layers.detection.training import *
