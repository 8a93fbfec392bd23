"""`paddle.regularizer`."""

from refluid.build.training.regularizers import L1DecayRegularizer as L1Decay
from refluid.build.training.regularizers import L2DecayRegularizer as L2Decay

__all__ = ["L1Decay", "L2Decay"]
