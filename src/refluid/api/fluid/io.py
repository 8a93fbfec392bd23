"""`paddle.fluid.io`."""

from refluid.api.fluid.reader import DataLoader, GeneratorLoader, PyReader, default_collate_fn
from refluid.data.decorators import (
    ComposeNotAligned,
    Fake,
    batch,
    buffered,
    cache,
    chain,
    compose,
    firstn,
    map_readers,
    multiprocess_reader,
    shuffle,
    xmap_readers,
)
from refluid.data.loader import get_worker_info
from refluid.data.samplers import (
    BatchSampler,
    ChainDataset,
    ComposeDataset,
    Dataset,
    DistributedBatchSampler,
    IterableDataset,
    RandomSampler,
    Sampler,
    SequenceSampler,
    Subset,
    TensorDataset,
    WeightedRandomSampler,
    random_split,
)
from refluid.io.checkpoints import (
    get_parameter_value,
    get_parameter_value_by_name,
    load,
    load_program_state,
    save,
    set_program_state,
)
from refluid.io.inference import (
    append_fetch_ops,
    load_inference_model,
    prepend_feed_ops,
    save_inference_model,
)
from refluid.io.state import (
    get_program_parameter,
    get_program_persistable_vars,
    is_belong_to_optimizer,
    is_parameter,
    is_persistable,
)
from refluid.io.variables import (
    load_params,
    load_persistables,
    load_vars,
    save_params,
    save_persistables,
    save_vars,
)
from refluid.ir import Block, Variable

__all__ = [
    "BatchSampler",
    "ChainDataset",
    "ComposeDataset",
    "ComposeNotAligned",
    "DataLoader",
    "Dataset",
    "DistributedBatchSampler",
    "Fake",
    "GeneratorLoader",
    "IterableDataset",
    "PyReader",
    "RandomSampler",
    "Sampler",
    "SequenceSampler",
    "Subset",
    "TensorDataset",
    "WeightedRandomSampler",
    "append_fetch_ops",
    "batch",
    "buffered",
    "cache",
    "chain",
    "compose",
    "default_collate_fn",
    "firstn",
    "get_parameter_value",
    "get_parameter_value_by_name",
    "get_program_parameter",
    "get_program_persistable_vars",
    "get_worker_info",
    "is_belong_to_optimizer",
    "is_parameter",
    "is_persistable",
    "load",
    "load_inference_model",
    "load_params",
    "load_persistables",
    "load_program_state",
    "load_vars",
    "map_readers",
    "multiprocess_reader",
    "prepend_feed_ops",
    "random_split",
    "save",
    "save_inference_model",
    "save_params",
    "save_persistables",
    "save_vars",
    "set_program_state",
    "shuffle",
    "xmap_readers",
]


def _clone_var_in_block_(block: Block, var: Variable) -> Variable:
    """The same declaration in another block, persistable."""
    return block._clone_variable(var)
