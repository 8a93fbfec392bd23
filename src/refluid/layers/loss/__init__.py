"""Losses, and measures of a model's quality."""

from refluid.layers.loss.classification import *
from refluid.layers.loss.metrics import *
from refluid.layers.loss.ranking import *
from refluid.layers.loss.regression import *
