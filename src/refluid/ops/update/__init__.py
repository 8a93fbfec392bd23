"""Operators that change parameters and optimizers' state in place."""
