"""Paddle's deep import paths that need no file. Each maps homes to names, as `on_demand` takes."""

from refluid.paddle._imperative_paths import IMPERATIVE_MODULES
from refluid.paddle._nn_paths import NN_MODULES
from refluid.paddle.version import major

_FLUID = "refluid.paddle.fluid"
_EVERY_LAYER = {
    f"{_FLUID}.layers": "* utils core",
    f"{_FLUID}.framework": "Variable Program default_main_program default_startup_program "
    "in_dygraph_mode convert_np_dtype_to_dtype_",
    f"{_FLUID}.layer_helper": "LayerHelper",
    f"{_FLUID}.param_attr": "ParamAttr",
    f"{_FLUID}.initializer": "Constant Normal",
    "refluid.api.fluid.training.schedules": "_decay_step_counter",
}
_LAYER_FILES = (
    "control_flow detection device distributions io learning_rate_scheduler loss metric_op nn ops "
    "rnn sequence_lod tensor"
)
_CONTRIB_LAYERS = {f"{_FLUID}.contrib.layers": "*"}
_SHARDED_READER = {"refluid.data.decorators": "distributed_batch_reader"}
_READERS = {
    "refluid.data.decorators": "ComposeNotAligned buffered cache chain compose firstn map_readers "
    "multiprocess_reader shuffle xmap_readers Fake"
}
_MAP_STYLE = {"refluid.paddle.io": "*"}
_TENSOR = {
    "refluid.api.v2.tensor": "*",
    "refluid.build.functions.linalg": "*",
    "refluid.build.functions.random": "gaussian",
    "refluid.build.control": "array_length array_read array_write create_array",
    "refluid.paddle": "Tensor to_tensor",
}
_OPTIMIZERS = {"refluid.api.v2.optimizer.rules": "*"}
_OPTIMIZER_FILES = "adadelta adagrad adam adamax adamw lamb momentum optimizer rmsprop sgd"
_TENSOR_FILES = "array attribute creation linalg logic manipulation math random search stat"
_MIXED = {"refluid.build.training.mixed_precision": "*"}
_ROLES = {"refluid.distributed.roles": "*"}
_FLEET = "paddle.fluid.incubate.fleet"

MODULES: dict[str, dict[str, str]] = {
    **IMPERATIVE_MODULES,
    **NN_MODULES,
    "paddle.amp": {
        "refluid.eager.autocast": "auto_cast decorate",
        "refluid.eager.scaler": "GradScaler",
    },
    "paddle.fluid.dygraph.amp": {
        "refluid.eager.autocast": "amp_guard=auto_cast amp_decorate=decorate",
        "refluid.eager.scaler": "AmpScaler=GradScaler",
    },
    "paddle.static.amp": _MIXED,
    "paddle.fluid.contrib.mixed_precision": _MIXED,
    "paddle.fluid.contrib.mixed_precision.decorator": _MIXED,
    "paddle.fluid.contrib.mixed_precision.fp16_lists": _MIXED,
    _FLEET: {},
    f"{_FLEET}.base": {},
    f"{_FLEET}.base.role_maker": _ROLES,
    f"{_FLEET}.collective": {
        "refluid.distributed.fleet": "fleet Collective=Fleet",
        "refluid.distributed.strategy": "CollectiveOptimizer DistributedStrategy",
        "refluid.distributed.checkpoints": "TrainStatus",
    },
    "paddle.distributed.fleet.base": {},
    "paddle.distributed.fleet.base.role_maker": _ROLES,
    "paddle.distributed.collective": {"refluid.distributed.collectives": "*"},
    "paddle.distributed.parallel": {"refluid.distributed.environment": "*"},
    "paddle.tensor": _TENSOR,
    **{f"paddle.tensor.{name}": _TENSOR for name in _TENSOR_FILES.split()},
    "paddle.distribution": {"refluid.api.v2.distribution": "*"},
    "paddle.optimizer": _OPTIMIZERS,
    **{f"paddle.optimizer.{name}": _OPTIMIZERS for name in _OPTIMIZER_FILES.split()},
    "paddle.optimizer.lr": {"refluid.api.v2.optimizer.lr": "*"},
    "paddle.regularizer": {
        "refluid.build.training.regularizers": "L1Decay=L1DecayRegularizer L2Decay=L2DecayRegularizer"
    },
    "paddle.metric": {"refluid.api.v2.metric": "*"},
    "paddle.metric.metrics": {"refluid.api.v2.metric": "*"},
    "paddle.linalg": {"refluid.build.functions.linalg": "*"},
    **{f"paddle.fluid.layers.{name}": _EVERY_LAYER for name in _LAYER_FILES.split()},
    "paddle.batch": {"refluid.data.decorators": "batch"},
    "paddle.dataset": {},
    "paddle.reader": _READERS,
    "paddle.reader.decorator": _READERS,
    "paddle.io": {
        "refluid.data.loader": "DataLoader=DataLoaderV2 get_worker_info",
        "refluid.data.samplers": "BatchSampler ChainDataset ComposeDataset Dataset "
        "DistributedBatchSampler "
        "IterableDataset RandomSampler Sampler SequenceSampler Subset TensorDataset "
        "WeightedRandomSampler random_split",
    },
    "paddle.fluid.dataloader.collate": {
        "refluid.data.collate": "default_collate_fn=nested_collate_fn"
    },
    "paddle.fluid.core_avx": {f"{_FLUID}.core": "*"},
    "paddle.fluid.proto": {},
    "paddle.fluid.proto.framework_pb2": {"refluid.ir": "VarType"},
    "paddle.static.input": {"refluid.paddle.static": "InputSpec data"},
    "paddle.fluid.data": {f"{_FLUID}.input": "data"},
    "paddle.fluid.layer_helper_base": {f"{_FLUID}.layer_helper": "LayerHelperBase"},
    "paddle.fluid.wrapped_decorator": {"refluid.paddle._decorators": "*"},
    "paddle.fluid.reader": {
        "refluid.data.loader": "DataLoader=DataLoaderV2" if major == "2" else "DataLoader",
        "refluid.data.generator_loader": "PyReader GeneratorLoader",
        "refluid.data.collate": "default_collate_fn",
    },
    "paddle.fluid.dataloader": _MAP_STYLE,
    "paddle.fluid.dataloader.dataset": _MAP_STYLE,
    "paddle.fluid.dataloader.sampler": _MAP_STYLE,
    "paddle.fluid.dataloader.batch_sampler": _MAP_STYLE,
    "paddle.fluid.dataset": {"refluid.data.slots": "*"},
    "paddle.fluid.data_feed_desc": {"refluid.data.slots": "DataFeedDesc"},
    "paddle.fluid.incubate": {},
    "paddle.fluid.incubate.data_generator": {"refluid.data.slots.generator": "*"},
    "paddle.fluid.contrib.reader": _SHARDED_READER,
    "paddle.fluid.contrib.reader.distributed_reader": _SHARDED_READER,
    "paddle.fluid.contrib.memory_usage_calc": {f"{_FLUID}.contrib": "memory_usage"},
    "paddle.fluid.contrib.layers.nn": _CONTRIB_LAYERS,
    "paddle.fluid.contrib.layers.rnn_impl": _CONTRIB_LAYERS,
}

# Paths that give one of our modules itself, because scripts assign to its attributes.
_DATA_SETS = (
    "cifar common conll05 flowers image imdb imikolov mnist movielens sentiment uci_housing voc2012 "
    "wmt14 wmt16"
)
SAME_MODULES = {
    f"paddle.dataset.{name}": f"refluid.data.sets.{name}" for name in _DATA_SETS.split()
}

# Both a module and a function. As an attribute, each is the function.
FUNCTIONS = frozenset({"paddle.batch", "paddle.fluid.data", "paddle.fluid.layers.rnn"})

STAR_IMPORTED_BUILTINS = {
    name: f"paddle.fluid.layers.{home}"
    for home, names in {"nn": "pow slice sum", "ops": "abs round", "tensor": "range"}.items()
    for name in names.split()
}
