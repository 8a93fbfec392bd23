"""DistributedStrategy, and the optimizer that acts on it."""

from collections.abc import Iterable
from typing import Any

from refluid.build.training import mixed_precision
from refluid.build.training.support import Pair
from refluid.build.training.wrappers import (
    GradientMergeOptimizer,
    OptimizerWrapper,
    RecomputeOptimizer,
)
from refluid.errors import UnsupportedError
from refluid.ir import (
    BlockBuilder,
    Operator,
    Program,
    building,
    default_main_program,
    default_startup_program,
    emit,
)
from refluid.ops.collective import world
from refluid.ops.collective.operators import c_broadcast
from refluid.passes.share_gradients import SHARES_GRADIENTS
from refluid.runtime import BuildStrategy, ExecutionStrategy

# Each would change the numbers. Any other switch only tuned Paddle's engine.
_REFUSED = (
    "use_local_sgd localsgd adaptive_localsgd use_dist_fc use_dgc dgc lamb lars a_sync pipeline "
    "sharding tensor_parallel asp auto semi_auto sync_batch_norm"
)
_LISTS = ("custom_white_list", "custom_black_list", "custom_black_varnames")


class DistributedStrategy(BuildStrategy):
    """Has the switches of Fluid's and of Paddle 2's."""

    def __init__(self) -> None:
        super().__init__()
        self.mode = "nccl2"
        self.collective_mode: str | None = None
        self.nccl_comm_num = 1
        self.exec_strategy = self.execution_strategy = ExecutionStrategy()
        self.build_strategy = BuildStrategy()
        self.forward_recompute = self.recompute = False
        self.recompute_checkpoints: list[Any] = []
        self.recompute_configs: dict[str, Any] = {}
        self.use_amp = self.amp = False
        self.amp_loss_scaling = 2**15
        self.amp_configs: dict[str, Any] = {}
        self.gradient_merge = False
        self.gradient_merge_configs: dict[str, Any] = {}

    def __getattr__(self, name: str) -> bool:
        """Fleet's strategy has many more switches. One that has not been set is off."""
        if name.startswith("_"):
            raise AttributeError(name)
        return False

    def check(self, imperative: bool = False) -> None:
        asked = {name: getattr(self, name) for name in _REFUSED.split()}
        asked["sync_batch_norm"] = world.size() > 1 and (
            self.sync_batch_norm or self.build_strategy.sync_batch_norm
        )
        asked["collective_mode"] = self.collective_mode == "local_sgd"
        asked["gradient_scale_strategy"] = self.gradient_scale_strategy.value
        asked |= {name: imperative and getattr(self, name) for name in ("amp", "gradient_merge")}
        for name in filter(asked.get, asked):
            raise UnsupportedError(
                f"refluid does not support this strategy's `{name}`",
                fix="leave it as it was: each step then averages the workers' whole gradients",
            )

    def applied_to(self, optimizer: Any) -> Any:
        """The optimizer inside the wrappers that this strategy asks for."""
        if self.forward_recompute or self.recompute:
            optimizer = RecomputeOptimizer(optimizer)
            optimizer._set_checkpoints(
                self.recompute_configs.get("checkpoints", self.recompute_checkpoints)
            )
        if self.gradient_merge:
            optimizer = GradientMergeOptimizer(optimizer, **self.gradient_merge_configs)
        if self.use_amp or self.amp:
            options: dict[str, Any] = {
                "init_loss_scaling": self.amp_loss_scaling
            } | self.amp_configs
            lists = mixed_precision.AutoMixedPrecisionLists(
                *(options.pop(key, None) for key in _LISTS)
            )
            optimizer = mixed_precision.decorate(optimizer, lists, **options)
        return optimizer


class CollectiveOptimizer(OptimizerWrapper):
    """All workers start from the first one's parameters, and update with the mean gradient."""

    def __init__(self, optimizer: Any, strategy: DistributedStrategy | None = None) -> None:
        strategy = strategy or DistributedStrategy()
        strategy.check()
        super().__init__(strategy.applied_to(optimizer))
        self.main_program: Program | None = None
        self.startup_program: Program | None = None

    def apply_gradients(self, params_grads: Iterable[Pair]) -> list[Operator]:
        self.main_program, self.startup_program = default_main_program(), default_startup_program()
        SHARES_GRADIENTS.set(self.main_program, True)
        startup = self.startup_program.global_block()
        with building(BlockBuilder(startup)):
            for parameter in startup.all_parameters() if world.size() > 1 else ():
                emit(c_broadcast, parameter, into=parameter)
        return super().apply_gradients(params_grads)
