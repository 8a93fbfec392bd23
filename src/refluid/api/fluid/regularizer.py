"""`paddle.fluid.regularizer`."""

from refluid.build.training.regularizers import (
    L1DecayRegularizer,
    L2DecayRegularizer,
    WeightDecayRegularizer,
    append_regularization_ops,
)

L1Decay = L1DecayRegularizer
L2Decay = L2DecayRegularizer

__all__ = [
    "L1Decay",
    "L1DecayRegularizer",
    "L2Decay",
    "L2DecayRegularizer",
    "WeightDecayRegularizer",
    "append_regularization_ops",
]
