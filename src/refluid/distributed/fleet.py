"""Fleet's collective mode, with the methods of Fluid's and of Paddle 2's."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from refluid.distributed import checkpoints
from refluid.distributed.data_parallel import DataParallel
from refluid.distributed.roles import RoleMakerBase, no_servers
from refluid.distributed.strategy import CollectiveOptimizer, DistributedStrategy
from refluid.eager import Layer
from refluid.errors import ArgumentError
from refluid.io.inference import save_inference_model
from refluid.io.variables import save_persistables
from refluid.ir import Program, default_main_program, default_startup_program, in_dygraph_mode
from refluid.ops.collective import world
from refluid.ops.collective.operators import ALL_REDUCE
from refluid.values import to_numpy, to_torch


class Fleet(RoleMakerBase):
    """The job as a script sees it. Only the first worker writes what is saved through it."""

    def __init__(self) -> None:
        self._strategy = DistributedStrategy()
        self._optimizer: CollectiveOptimizer | None = None

    def init(
        self,
        role_maker: RoleMakerBase | None = None,
        is_collective: bool = False,
        strategy: DistributedStrategy | None = None,
    ) -> None:
        """Connect to the other workers."""
        if not isinstance(role_maker, RoleMakerBase | None):
            raise ArgumentError(
                f"fleet.init needs a role maker, not {role_maker!r}",
                fix="pass role_maker.PaddleCloudRoleMaker(is_collective=True)",
            )
        (role_maker or self).generate_role()
        self._strategy = strategy or self._strategy
        world.join()

    def distributed_optimizer(
        self, optimizer: Any, strategy: DistributedStrategy | None = None
    ) -> Any:
        """In imperative mode `distributed_model` shares the gradients, and the optimizer stays."""
        self._strategy = strategy or self._strategy
        if in_dygraph_mode():
            self._strategy.check(imperative=True)
            return optimizer
        self._optimizer = CollectiveOptimizer(optimizer, self._strategy)
        return self._optimizer

    def distributed_model(self, model: Layer) -> DataParallel:
        return DataParallel(model)

    @property
    def main_program(self) -> Program:
        return getattr(self._optimizer, "main_program", None) or default_main_program()

    _origin_program = main_program

    @property
    def startup_program(self) -> Program:
        return getattr(self._optimizer, "startup_program", None) or default_startup_program()

    def worker_endpoints(self, to_string: bool = False) -> list[str] | str:
        return ",".join(world.endpoints()) if to_string else world.endpoints()

    def split_files(self, files: Sequence[str]) -> list[str]:
        """This worker's share. The first workers get one more where the files do not divide."""
        share = np.array_split(np.arange(len(files)), world.size())[world.rank()]
        return [files[index] for index in share]

    def all_reduce_worker(self, input: NDArray[Any], output: NDArray[Any]) -> None:
        """`output` becomes the sum of all workers' `input`."""
        output[...] = to_numpy(ALL_REDUCE[0](to_torch(input)))

    def barrier_worker(self) -> None:
        self.all_reduce_worker(np.zeros(1), np.zeros(1))

    def init_worker(self) -> None:
        """Nothing to do without servers."""

    stop_worker = init_worker

    def init_server(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise no_servers()

    run_server = init_server

    def save_inference_model(
        self,
        executor: Any,
        dirname: str,
        feeded_var_names: Sequence[str],
        target_vars: Any,
        main_program: Program | None = None,
        export_for_deployment: bool = True,
    ) -> None:
        if self.is_first_worker():
            program = main_program or self.main_program
            save_inference_model(
                dirname,
                feeded_var_names,
                target_vars,
                executor,
                program,
                None,
                None,
                export_for_deployment,
            )

    def save_persistables(
        self,
        executor: Any,
        dirname: str,
        main_program: Program | None = None,
        filename: str | None = None,
    ) -> None:
        if self.is_first_worker():
            save_persistables(executor, dirname, main_program or self.main_program, filename)

    def save_check_point(
        self,
        executor: Any,
        path: str,
        train_status: checkpoints.TrainStatus,
        main_program: Program | None = None,
        fs: Any = None,
        local_cache_path: str = ".cache",
        remain_all_checkpoint: bool = True,
    ) -> None:
        """Save under the next number in `path`."""
        if self.is_first_worker():
            checkpoints.save(executor, path, train_status, main_program or self.main_program)
            if not remain_all_checkpoint:
                checkpoints.keep_latest(path, 1)

    def load_check_point(
        self,
        executor: Any,
        path: str,
        trainer_id: int,
        main_program: Program | None = None,
        fs: Any = None,
        local_cache_path: str = ".cache",
        ignore_empty: bool = True,
    ) -> checkpoints.TrainStatus:
        """Load the latest checkpoint in `path`, and say which epoch it had finished."""
        return checkpoints.load(executor, path, main_program or self.main_program, ignore_empty)

    def clean_redundant_check_points(
        self, root_path: str, fs: Any = None, checkpoint_num: int = 1
    ) -> None:
        if self.is_first_worker():
            checkpoints.keep_latest(root_path, checkpoint_num)


fleet = Fleet()
