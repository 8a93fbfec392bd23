"""Loops, branches, tensor arrays, beam search, and calls into Python."""
