"""`paddle.vision.transforms`."""

from refluid.api.v2.vision.transforms.functional import *
from refluid.api.v2.vision.transforms.transforms import *
