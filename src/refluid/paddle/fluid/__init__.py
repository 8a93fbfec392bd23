"""`paddle.fluid`."""

import refluid.api.fluid.layers  # Gives variables their operators.
import refluid.io.operators  # Operators that save and load.
import refluid.paddle.fluid._old_methods  # noqa: F401
from refluid.paddle._lazy import on_demand

__getattr__ = on_demand(
    __name__,
    {
        "backward": "gradients",
        "compiler": "BuildStrategy CompiledProgram ExecutionStrategy",
        "core": "CPUPlace CUDAPinnedPlace CUDAPlace LoDTensor LoDTensorArray Scope Tensor "
        "is_compiled_with_xpu",
        "data_feed_desc": "DataFeedDesc",
        "data_feeder": "DataFeeder",
        "dataset": "DatasetFactory",
        "dygraph": "Layer disable_dygraph disable_imperative enable_dygraph enable_imperative "
        "load_dygraph save_dygraph",
        "executor": "Executor global_scope scope_guard",
        "framework": "Program Variable cpu_places cuda_pinned_places cuda_places "
        "default_main_program default_startup_program device_guard get_flags in_dygraph_mode "
        "is_compiled_with_cuda name_scope program_guard require_version set_flags",
        "input": "data embedding one_hot",
        "io": "load load_program_state save set_program_state",
        "lod_tensor": "create_lod_tensor create_random_int_lodtensor",
        "parallel_executor": "ParallelExecutor",
        "param_attr": "ParamAttr WeightNormParamAttr",
        "transpiler": "memory_optimize release_memory",
    },
)
