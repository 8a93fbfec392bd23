"""Layers over LoD sequences."""
