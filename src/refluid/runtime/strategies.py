"""BuildStrategy and ExecutionStrategy: the switches of Paddle's engine, from 1.5 to 2.5.

Each is honoured, refused, or harmless. A name that Paddle never had is an AttributeError, as there.
"""

import enum
from dataclasses import dataclass, field

from refluid.errors import UnsupportedError


@dataclass(slots=True)
class ExecutionStrategy:
    """How Paddle spread operators over threads. refluid's kernels use all cores by themselves."""

    num_threads: int = 0
    num_iteration_per_drop_scope: int = 100
    num_iteration_per_run: int = 1  # Honoured: the steps in a run that is given no feed.
    _dry_run: bool = False  # Refused.

    # Harmless.
    allow_op_delay: bool = False
    use_cuda: bool = False
    use_experimental_executor: bool = True
    use_thread_barrier: bool = False
    _use_device: object = None


@dataclass(slots=True)
class BuildStrategy:
    """How replicas combine their gradients. refluid always fuses, and always reuses memory."""

    class ReduceStrategy(enum.Enum):
        """Where Paddle summed the gradients. The sum is the same."""

        AllReduce = 0
        Reduce = 1

    class GradientScaleStrategy(enum.Enum):
        """The gradient of each replica's loss: 1 / replicas, 1, or what is fed for `loss@GRAD`."""

        CoeffNumDevice = 0
        One = 1
        Customized = 2

    reduce_strategy: ReduceStrategy = ReduceStrategy.AllReduce
    gradient_scale_strategy: GradientScaleStrategy = GradientScaleStrategy.CoeffNumDevice
    sync_batch_norm: bool = False  # Honoured among workers; refused among the places of one.
    num_trainers: int = 1
    trainer_id: int = 0
    trainers_endpoints: list[str] = field(default_factory=list)
    async_mode: bool = False  # Refused.

    # Harmless: memory, the order of operators, fusions and the transport between workers.
    allow_cuda_graph_capture: bool = False
    bkcl_comm_num: int = 1
    build_cinn_pass: bool = False
    cache_expected_kernel: bool = False
    cache_runtime_context: bool = False
    debug_graphviz_path: str = ""
    enable_addto: bool = False
    enable_auto_fusion: bool = False
    enable_backward_optimizer_op_deps: bool = True
    enable_inplace: bool = True
    enable_sequential_execution: bool = False
    fix_op_run_order: bool = False
    fuse_adamw: bool = False
    fuse_all_optimizer_ops: bool = False
    fuse_all_reduce_ops: bool = True
    fuse_bn_act_ops: bool = False
    fuse_bn_add_act_ops: bool = True
    fuse_broadcast_ops: bool = True
    fuse_elewise_add_act_ops: bool = False
    fuse_gemm_epilogue: bool = False
    fuse_relu_depthwise_conv: bool = False
    fused_attention: bool = False
    fused_feedforward: bool = False
    hierarchical_allreduce_exter_nranks: int = 0
    hierarchical_allreduce_inter_nranks: int = 0
    is_distribution: bool = False
    memory_optimize: bool | None = None
    mkldnn_enabled_op_types: set[str] = field(default_factory=set)
    nccl_comm_num: int = 1
    remove_unnecessary_lock: bool = True
    sequential_run: bool = False
    use_hierarchical_allreduce: bool = False


def require_supported(build: BuildStrategy, execution: ExecutionStrategy, places: int) -> None:
    """Refuse the switches that would change a result in a way that refluid lacks."""
    if build.async_mode:
        raise UnsupportedError(
            "refluid has no parameter server, so it does not support async_mode",
            fix="leave it False: each step then averages the gradients of all places",
        )
    if execution._dry_run:
        raise UnsupportedError("refluid does not support _dry_run", fix="leave it False")
    if build.sync_batch_norm and places > 1:
        raise UnsupportedError(
            f"refluid does not support sync_batch_norm over {places} places of one process",
            fix="run on one place, where batch_norm sees the whole batch",
        )
