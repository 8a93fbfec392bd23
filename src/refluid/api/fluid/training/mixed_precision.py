"""`paddle.fluid.contrib.mixed_precision`."""

from refluid.build.training.mixed_precision import *  # noqa: F403
