"""Loops over the rows of sequences: recurrences, pooling, convolution, CRFs and beams."""
