"""`paddle.distributed`."""

from refluid.paddle._lazy import on_demand

__getattr__ = on_demand(
    __name__,
    {
        "refluid.distributed.environment": "ParallelEnv get_rank get_world_size init_parallel_env",
        "refluid.distributed.spawning": "spawn",
        "refluid.distributed.collectives": "*",
    },
)
