"""Python's control flow on tensors, made into a Program's by rewriting the source of functions."""

from refluid.jit.conversion.calls import converted, converted_source, converting

__all__ = ["converted", "converted_source", "converting"]
