"""Backward, optimizers, schedules, clipping, regularizers, mixed precision and metrics."""
