"""Bytes to and from Programs and arrays, and safe writes."""
