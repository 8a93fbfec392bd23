"""Saving and loading: variables, checkpoints and inference models."""
