"""The float32 matrix product."""
