"""Layers on sequences, and the losses and decoders of sequence labelling."""

from refluid.layers.sequence.arrange import *
from refluid.layers.sequence.labelling import *
from refluid.layers.sequence.vocabulary import *
from refluid.layers.sequence.windows import *
