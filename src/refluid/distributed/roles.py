"""Role makers: how fleet learns which worker this is."""

import enum
import os
from collections.abc import Sequence
from typing import Any

from refluid.errors import ArgumentError, UnsupportedError
from refluid.ops.collective import world

__all__ = [
    "PaddleCloudRoleMaker",
    "Role",
    "RoleMakerBase",
    "UserDefinedCollectiveRoleMaker",
    "UserDefinedRoleMaker",
]


def no_servers() -> UnsupportedError:
    return UnsupportedError(
        "refluid does not support parameter-server training",
        fix="use collective mode: fleet.init(PaddleCloudRoleMaker(is_collective=True))",
    )


class Role(enum.IntEnum):
    WORKER = 1
    SERVER = 2


class RoleMakerBase:
    """In collective mode every process is a worker."""

    def generate_role(self) -> None:
        """Make this role the process's own."""

    def is_worker(self) -> bool:
        return True

    def is_server(self) -> bool:
        return False

    def is_first_worker(self) -> bool:
        return self.worker_index() == 0

    def worker_index(self) -> int:
        return world.rank()

    def worker_num(self) -> int:
        return world.size()

    def get_trainer_endpoints(self) -> list[str]:
        return world.endpoints()


class PaddleCloudRoleMaker(RoleMakerBase):
    """Reads the variables that the launcher, or a cluster's scheduler, has set."""

    def __init__(self, is_collective: bool = False, **kwargs: Any) -> None:
        if not is_collective and os.environ.get("PADDLE_PSERVERS_IP_PORT_LIST"):
            raise no_servers()


class UserDefinedCollectiveRoleMaker(RoleMakerBase):
    """For workers that are started by hand. They meet at the first of `worker_endpoints`."""

    def __init__(self, current_id: int = 0, worker_endpoints: Sequence[str] | None = None) -> None:
        if isinstance(worker_endpoints, str) or not 0 <= current_id < len(worker_endpoints or ()):
            raise ArgumentError(
                f"current_id {current_id} is no index into worker_endpoints {worker_endpoints!r}",
                fix='list every worker, as in ["10.0.0.1:6170", "10.0.0.2:6170"]',
            )
        self._index, self._endpoints = current_id, list(worker_endpoints or ())

    def generate_role(self) -> None:
        os.environ.update(
            PADDLE_TRAINER_ID=str(self._index),
            PADDLE_TRAINERS_NUM=str(len(self._endpoints)),
            PADDLE_TRAINER_ENDPOINTS=",".join(self._endpoints),
            PADDLE_CURRENT_ENDPOINT=self._endpoints[self._index],
        )

    def worker_index(self) -> int:
        return self._index

    def worker_num(self) -> int:
        return len(self._endpoints)

    def get_trainer_endpoints(self) -> list[str]:
        return self._endpoints


class UserDefinedRoleMaker(UserDefinedCollectiveRoleMaker):
    """Paddle 2's spelling. On Fluid it was for parameter servers, which are refused."""

    def __init__(
        self,
        current_id: int = 0,
        role: Role = Role.WORKER,
        worker_num: int = 0,
        server_endpoints: Sequence[str] | None = None,
        *,
        worker_endpoints: Sequence[str] | None = None,
        is_collective: bool = False,
        init_gloo: bool = False,
    ) -> None:
        if role != Role.WORKER or server_endpoints:
            raise no_servers()
        super().__init__(current_id, worker_endpoints)
        count = len(worker_endpoints) if worker_endpoints else world.size()
        if worker_num and worker_num != count:
            raise ArgumentError(
                f"worker_num is {worker_num}, but the job has {count} workers",
                fix="give an endpoint for each worker, as worker_endpoints",
            )
