"""`paddle.fluid.evaluator`."""

from refluid.api.fluid.training.evaluators import (
    ChunkEvaluator,
    DetectionMAP,
    EditDistance,
    Evaluator,
)

__all__ = ["ChunkEvaluator", "DetectionMAP", "EditDistance", "Evaluator"]
