"""`paddle.distributed`."""

from refluid.distributed.collectives import *
from refluid.distributed.environment import ParallelEnv, get_rank, get_world_size, init_parallel_env
from refluid.distributed.spawning import spawn
