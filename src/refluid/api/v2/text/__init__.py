"""`paddle.text`."""

from refluid.api.v2.text.datasets import *
from refluid.api.v2.text.viterbi import *
