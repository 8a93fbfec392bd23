"""Fluid: what `paddle.fluid` offers."""
