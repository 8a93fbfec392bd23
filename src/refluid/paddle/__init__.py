"""Paddle's import paths: re-exports and old spellings only."""

from refluid.paddle._lazy import on_demand

__version__ = "1.8.5"
__getattr__ = on_demand(__name__, {"reader": "batch"})
