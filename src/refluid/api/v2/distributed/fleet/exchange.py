"""`fleet.util`: exchanging plain values between workers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch.distributed as dist

from refluid.api.v2.nn.functional.support import chosen
from refluid.distributed.fleet import fleet
from refluid.distributed.roles import no_servers
from refluid.ops.collective import world

_REDUCTIONS: dict[str, Callable[..., Any]] = {"sum": np.sum, "max": np.max, "min": np.min}


class UtilBase:
    """Every worker must call each exchange. `comm_world` is "worker" or "all", which are the same."""

    def all_gather(self, input: Any, comm_world: str = "worker") -> list[Any]:
        """Every worker's `input`, in the order of their ranks."""
        if chosen(comm_world, ("worker", "server", "all"), "comm_world") == "server":
            raise no_servers()
        gathered = [input] * world.size()
        if world.size() > 1:
            with world.exchange():
                dist.all_gather_object(gathered, input)
        return gathered

    def all_reduce(self, input: Any, mode: str = "sum", comm_world: str = "worker") -> Any:
        """The "sum", "max" or "min" of all workers' arrays or lists, element by element."""
        reduce = _REDUCTIONS[chosen(mode, _REDUCTIONS, "mode")]
        return reduce(self.all_gather(np.asarray(input), comm_world), axis=0)

    def barrier(self, comm_world: str = "worker") -> None:
        """Wait until every worker has come this far."""
        self.all_gather(None, comm_world)

    def get_file_shard(self, files: Sequence[str]) -> list[str]:
        """This worker's run of the files."""
        return fleet.split_files(files)

    def print_on_rank(self, message: object, rank_id: int) -> None:
        """Print on one worker only."""
        if world.rank() == rank_id:
            print(message)
