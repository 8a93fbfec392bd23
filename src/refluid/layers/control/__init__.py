"""Loops, branches, tensor arrays, recurrent cells and decoders."""

from refluid.layers.control.arrays import *
from refluid.layers.control.branches import *
from refluid.layers.control.loops import *
