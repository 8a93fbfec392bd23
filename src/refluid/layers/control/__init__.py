"""Loops, branches and tensor arrays."""
