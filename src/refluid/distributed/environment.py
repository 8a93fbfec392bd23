"""What a script may ask about its place in the job."""

import os

from refluid.ops.collective import world

__all__ = ["ParallelEnv", "get_rank", "get_world_size", "init_parallel_env"]


def get_rank() -> int:
    """This worker's number, from 0."""
    return world.rank()


def get_world_size() -> int:
    """How many workers the job has, on all machines."""
    return world.size()


class ParallelEnv:
    """The launcher's environment variables, under the names of Fluid and of Paddle 2."""

    def __init__(self) -> None:
        self.rank = self.local_rank = world.rank()
        self.world_size = self.nranks = world.size()
        self.device_id = self.dev_id = world.gpu()
        self.trainer_endpoints = world.endpoints() or [""]
        self.current_endpoint = os.environ.get("PADDLE_CURRENT_ENDPOINT", "")
        self.nrings = 1


def init_parallel_env() -> ParallelEnv:
    """Connect to the other workers. Alone, there is nothing to do."""
    world.join()
    return ParallelEnv()


def prepare_context(strategy: object = None) -> object:
    """Fluid's `init_parallel_env`. What it gives is for `DataParallel`."""
    return strategy or init_parallel_env()
