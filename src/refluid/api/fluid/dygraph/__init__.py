"""What `fluid.dygraph` adds to imperative mode."""
