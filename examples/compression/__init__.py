"""Pruning, distillation and quantization of a small classifier."""
