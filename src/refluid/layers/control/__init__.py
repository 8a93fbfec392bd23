"""Loops, branches, tensor arrays, recurrent cells and decoders."""

from refluid.layers.control.arrays import *
from refluid.layers.control.beams import *
from refluid.layers.control.branches import *
from refluid.layers.control.cells import *
from refluid.layers.control.decoding import *
from refluid.layers.control.loops import *
from refluid.layers.control.python import *
from refluid.layers.control.rowwise import *
from refluid.layers.control.steps import *
