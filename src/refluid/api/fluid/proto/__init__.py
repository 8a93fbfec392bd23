"""`paddle.fluid.proto`."""
