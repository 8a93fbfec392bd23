"""Layers on sequences, and the losses and decoders of sequence labelling."""

from refluid.api.fluid.layers.sequence.arrange import *
from refluid.api.fluid.layers.sequence.labelling import *
from refluid.api.fluid.layers.sequence.vocabulary import *
from refluid.api.fluid.layers.sequence.windows import *
