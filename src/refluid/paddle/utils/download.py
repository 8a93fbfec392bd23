"""`paddle.utils.download`."""

from refluid.data.downloads import *
