"""Convolution, pooling, normalization and the other operators of neural networks."""
