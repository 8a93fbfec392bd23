"""`paddle.fluid.optimizer`."""

from refluid.training.optimizer import Optimizer
from refluid.training.rules import AdagradOptimizer, AdamOptimizer, MomentumOptimizer, SGDOptimizer

SGD = SGDOptimizer
Momentum = MomentumOptimizer
Adagrad = AdagradOptimizer
Adam = AdamOptimizer

__all__ = [
    "SGD",
    "Adagrad",
    "AdagradOptimizer",
    "Adam",
    "AdamOptimizer",
    "Momentum",
    "MomentumOptimizer",
    "Optimizer",
    "SGDOptimizer",
]
