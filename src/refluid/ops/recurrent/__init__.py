"""Recurrent operators: LSTMs, GRUs and plain RNNs."""
