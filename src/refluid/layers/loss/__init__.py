"""Losses, and measures of a model's quality."""
