"""Recurrent layers that are one operator each."""

from refluid.api.fluid.layers.recurrent.gated import *
