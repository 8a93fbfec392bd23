"""`paddle.fluid.contrib.slim`."""
