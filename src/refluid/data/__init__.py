"""Getting samples to a program: readers, feeders, loaders and data sets."""
