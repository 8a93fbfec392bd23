"""`paddle.Model`: the usual loops around a Layer, and the callbacks that watch them."""
