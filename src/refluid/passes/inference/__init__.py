"""Passes for a program that only predicts, whose weights are known and fixed."""

from refluid.passes.inference.frozen import Frozen
from refluid.passes.inference.pipeline import PASSES, freeze, optimize_for_inference

__all__ = ["PASSES", "Frozen", "freeze", "optimize_for_inference"]
