"""Passes for a program that only predicts, whose weights are known and fixed."""

PASSES: dict[str, object] = {}
