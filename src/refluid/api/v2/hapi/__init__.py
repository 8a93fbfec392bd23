"""`paddle.Model`: the usual loops around a Layer, and the callbacks that watch them."""

from refluid.api.v2.hapi import callbacks
from refluid.api.v2.hapi.dynamic_flops import flops
from refluid.api.v2.hapi.model import Model
from refluid.api.v2.hapi.model_summary import summary

__all__ = ["Model", "callbacks", "flops", "summary"]
