"""`paddle.vision.datasets`."""

from refluid.api.v2.vision.datasets.archives import *
from refluid.api.v2.vision.datasets.folder import *
