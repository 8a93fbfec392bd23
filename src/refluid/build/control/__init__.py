"""Loops, branches, tensor arrays, recurrent cells and decoders."""

from refluid.build.control.arrays import *
from refluid.build.control.beams import *
from refluid.build.control.branches import *
from refluid.build.control.cells import *
from refluid.build.control.decoding import *
from refluid.build.control.loops import *
from refluid.build.control.python import *
from refluid.build.control.steps import *
