"""`paddle.vision.models`."""

from refluid.api.v2.vision.models.resnet import *
