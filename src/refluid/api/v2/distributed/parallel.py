"""`paddle.distributed.parallel`: joining a job."""

from types import SimpleNamespace

import torch.distributed as dist

from refluid.api.v2.distributed.fleet.exchange import UtilBase
from refluid.distributed.environment import ParallelEnv, get_rank, get_world_size, init_parallel_env
from refluid.distributed.roles import UserDefinedCollectiveRoleMaker
from refluid.ops.collective import world

__all__ = [
    "ParallelEnv",
    "get_rank",
    "get_world_size",
    "gloo_barrier",
    "gloo_init_parallel_env",
    "gloo_release",
    "init_parallel_env",
    "is_initialized",
]


def is_initialized() -> bool:
    """Whether this process has connected to other workers."""
    return dist.is_initialized()


parallel_helper = SimpleNamespace(_is_parallel_ctx_initialized=is_initialized)


def gloo_init_parallel_env(rank_id: int, rank_num: int, server_endpoint: str) -> None:
    """Join a job of `rank_num` workers, started by hand, as worker `rank_id`. They meet at HOST:PORT."""
    UserDefinedCollectiveRoleMaker(rank_id, [server_endpoint] * rank_num).generate_role()
    world.join()


def gloo_barrier() -> None:
    """Wait until every worker has come this far."""
    UtilBase().barrier()


def gloo_release() -> None:
    """Leave the job."""
    if dist.is_initialized():
        dist.destroy_process_group()
