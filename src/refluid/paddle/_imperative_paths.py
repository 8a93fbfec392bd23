"""The import paths under `paddle.fluid.dygraph`, and Paddle 2's for the same things."""

_CORE, _DYGRAPH = "refluid.eager", "paddle.fluid.dygraph"

_BASE = {
    _CORE: "grad guard no_grad to_variable enabled=in_dygraph_mode",
    f"{_CORE}.mode": "enable_dygraph enable_imperative=enable_dygraph "
    "disable_dygraph disable_imperative=disable_dygraph",
    f"{_CORE}.autograd": "BackwardStrategy",
}
_CHECKPOINTS = {f"{_CORE}.files": "load_dygraph save_dygraph"}
_PARALLEL = {
    "refluid.distributed.data_parallel": "DataParallel",
    "refluid.distributed.environment": "ParallelEnv Env=ParallelEnv prepare_context",
}
_JIT = {
    "refluid.jit.functions": "declarative",
    "refluid.jit": "TracedLayer TranslatedLayer load not_to_static save to_static",
}
_DECAYS = {"refluid.api.fluid.dygraph.decays": "*", "refluid.api.fluid.dygraph.epoch_decays": "*"}
_CALLBACKS = {"refluid.api.v2.hapi.callbacks": "*"}
_MODEL = {"refluid.api.v2.hapi.model": "Model", "refluid.api.v2.hapi.summary": "summary"}
_DEVICES = {
    f"{_CORE}.state": "get_device set_device",
    "refluid.values": "CPUPlace CUDAPinnedPlace CUDAPlace is_compiled_with_cuda",
}

IMPERATIVE_MODULES: dict[str, dict[str, str]] = {
    _DYGRAPH: {
        **_BASE,
        **_CHECKPOINTS,
        **_JIT,
        **_PARALLEL,
        f"{_CORE}.containers": "LayerList ParameterList Sequential",
        **_DECAYS,
        "refluid.api.fluid.dygraph.nn": "*",
        f"{_CORE}.layer": "Layer",
        "refluid.paddle.fluid": "dygraph_utils",
    },
    f"{_DYGRAPH}.base": _BASE,
    f"{_DYGRAPH}.checkpoint": _CHECKPOINTS,
    f"{_DYGRAPH}.container": {_CORE: "LayerList ParameterList Sequential"},
    f"{_DYGRAPH}.io": {"refluid.jit": "TranslatedLayer"},
    f"{_DYGRAPH}.jit": _JIT,
    f"{_DYGRAPH}.layer_object_helper": {"refluid.paddle.fluid._object_helper": "LayerObjectHelper"},
    f"{_DYGRAPH}.layers": {_CORE: "Layer"},
    f"{_DYGRAPH}.learning_rate_scheduler": _DECAYS,
    f"{_DYGRAPH}.nn": {"refluid.api.fluid.dygraph.nn": "*", _CORE: "Layer"},
    f"{_DYGRAPH}.parallel": _PARALLEL,
    "paddle.callbacks": _CALLBACKS,
    "paddle.hapi": _MODEL,
    "paddle.hapi.callbacks": _CALLBACKS,
    "paddle.hapi.model": _MODEL,
    "paddle.device": _DEVICES,
    "paddle.framework": {
        **_DEVICES,
        _CORE: "grad no_grad in_dygraph_mode",
        f"{_CORE}.files": "load save",
        "refluid.build.parameters": "ParamAttr",
        "refluid.api.v2.tensor": "get_default_dtype seed set_default_dtype",
        "refluid.paddle.fluid": "core",
    },
    "paddle.jit": _JIT,
}
