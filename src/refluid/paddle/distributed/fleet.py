"""`paddle.distributed.fleet`: in Paddle 2 the module itself has the methods."""

from typing import Any

from refluid.distributed.fleet import Fleet, fleet
from refluid.distributed.roles import PaddleCloudRoleMaker, Role, UserDefinedRoleMaker
from refluid.distributed.strategy import DistributedStrategy

__all__ = ["DistributedStrategy", "Fleet", "PaddleCloudRoleMaker", "Role", "UserDefinedRoleMaker"]
__path__: list[str] = []  # Its submodules are in the table of paths.


def __getattr__(name: str) -> Any:
    return getattr(fleet, name)
