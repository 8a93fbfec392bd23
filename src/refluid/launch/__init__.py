"""Getting an unchanged script to run on refluid. Nothing here imports torch."""

from refluid.launch.redirect import install

__all__ = ["install"]
