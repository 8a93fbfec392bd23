"""`paddle.distributed`."""

from refluid.api.v2.distributed import fleet
from refluid.api.v2.distributed.datasets import *
from refluid.api.v2.distributed.parallel import *
from refluid.distributed.collectives import *
from refluid.distributed.spawning import spawn
