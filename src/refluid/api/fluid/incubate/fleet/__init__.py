"""`paddle.fluid.incubate.fleet`."""
