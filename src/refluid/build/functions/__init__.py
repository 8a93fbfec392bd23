"""Tensor functions with NumPy's rules: the methods of Tensor and Variable, and `paddle`'s functions.

A topic's `__all__` is its part of `paddle`, and its class `Methods` is its part of a tensor.
"""
