"""Recurrent layers that are one operator each."""

from refluid.layers.recurrent.gated import *
