"""The layers of neural networks."""

from refluid.layers.nn.clicks import *
from refluid.layers.nn.convolution import *
from refluid.layers.nn.dense import *
from refluid.layers.nn.embeddings import *
from refluid.layers.nn.features import *
from refluid.layers.nn.noise import *
from refluid.layers.nn.normalization import *
from refluid.layers.nn.pooling import *
from refluid.layers.nn.rearrange import *
from refluid.layers.nn.resizing import *
