"""`paddle.dataset`: the public data sets of the tutorials, from the same cache and archives."""
