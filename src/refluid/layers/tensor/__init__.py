"""Layers that make tensors, or move their elements about."""

from refluid.layers.tensor.inputs import data

__all__ = ["data"]
