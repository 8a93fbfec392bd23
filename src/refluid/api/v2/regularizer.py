"""`paddle.regularizer`."""

from refluid.build.training.regularizers import L1DecayRegularizer, L2DecayRegularizer

__all__ = ["L1Decay", "L2Decay"]

L1Decay = L1DecayRegularizer
L2Decay = L2DecayRegularizer
