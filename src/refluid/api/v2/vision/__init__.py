"""The image models and transforms of `paddle.vision`."""
