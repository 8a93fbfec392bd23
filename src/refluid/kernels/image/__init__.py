"""Convolution, pooling and batch normalization of channels-last images."""
