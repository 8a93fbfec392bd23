"""Paddle's import paths: re-exports and old spellings only."""

import sys

from refluid.paddle._finder import Finder, PaddleModule
from refluid.paddle._lazy import on_demand
from refluid.paddle.version import full_version

sys.meta_path.insert(0, Finder())
sys.modules[__name__].__class__ = PaddleModule

__version__ = full_version
__getattr__ = on_demand(__name__, {"refluid.data.decorators": "batch"})
