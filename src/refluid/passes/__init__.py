"""One matcher, and rewrites as data."""

from refluid.passes.pipeline import optimize_for_run

__all__ = ["optimize_for_run"]
