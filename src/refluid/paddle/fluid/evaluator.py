"""`paddle.fluid.evaluator`."""

from refluid.training.evaluators import ChunkEvaluator, DetectionMAP, EditDistance, Evaluator

__all__ = ["ChunkEvaluator", "DetectionMAP", "EditDistance", "Evaluator"]
