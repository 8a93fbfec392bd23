"""Optimizers, schedules and metrics with the signatures of Paddle 2.2."""
