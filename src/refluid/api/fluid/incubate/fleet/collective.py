"""`paddle.fluid.incubate.fleet.collective`."""

from refluid.distributed.checkpoints import TrainStatus
from refluid.distributed.fleet import Fleet as Collective
from refluid.distributed.fleet import fleet
from refluid.distributed.strategy import CollectiveOptimizer, DistributedStrategy

__all__ = ["Collective", "CollectiveOptimizer", "DistributedStrategy", "TrainStatus", "fleet"]
