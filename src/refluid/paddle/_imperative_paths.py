"""The import paths under `paddle.fluid.dygraph`, and Paddle 2's for the same things."""

_CORE, _DYGRAPH = "refluid.imperative", "paddle.fluid.dygraph"

_BASE = {
    _CORE: "grad guard no_grad to_variable enabled=in_dygraph_mode",
    f"{_CORE}.mode": "enable_dygraph enable_imperative=enable_dygraph "
    "disable_dygraph=enable_static disable_imperative=enable_static",
    f"{_CORE}.autograd": "BackwardStrategy",
}
_CHECKPOINTS = {f"{_CORE}.files": "load_dygraph save_dygraph"}
_PARALLEL = {
    "refluid.distributed.data_parallel": "DataParallel",
    "refluid.distributed.environment": "ParallelEnv Env=ParallelEnv prepare_context",
}
_JIT = {
    f"{_CORE}.jit.functions": "declarative",
    f"{_CORE}.jit": "TracedLayer TranslatedLayer load not_to_static save to_static",
}
_DECAYS = {f"{_CORE}.decays": "*", f"{_CORE}.epoch_decays": "*"}
_CALLBACKS = {f"{_CORE}.fitting.callbacks": "*"}
_MODEL = {f"{_CORE}.fitting.model": "Model", f"{_CORE}.summary": "summary"}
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
        f"{_CORE}.fluid_layers": "*",
        f"{_CORE}.layer": "Layer",
        "refluid.paddle.fluid": "dygraph_utils",
    },
    f"{_DYGRAPH}.base": _BASE,
    f"{_DYGRAPH}.checkpoint": _CHECKPOINTS,
    f"{_DYGRAPH}.container": {_CORE: "LayerList ParameterList Sequential"},
    f"{_DYGRAPH}.io": {f"{_CORE}.jit": "TranslatedLayer"},
    f"{_DYGRAPH}.jit": _JIT,
    f"{_DYGRAPH}.layer_object_helper": {"refluid.paddle.fluid._object_helper": "LayerObjectHelper"},
    f"{_DYGRAPH}.layers": {_CORE: "Layer"},
    f"{_DYGRAPH}.learning_rate_scheduler": _DECAYS,
    f"{_DYGRAPH}.nn": {f"{_CORE}.fluid_layers": "*", _CORE: "Layer"},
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
        "refluid.layers.parameters": "ParamAttr",
        "refluid.layers.v2.tensor": "get_default_dtype seed set_default_dtype",
        "refluid.paddle.fluid": "core",
    },
    "paddle.jit": _JIT,
}
