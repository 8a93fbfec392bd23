"""`paddle.fluid.dataloader`."""

from refluid.data.collate import nested_collate_fn as default_collate_fn
from refluid.data.loader import DataLoaderV2 as DataLoader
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

__all__ = [
    "BatchSampler",
    "ChainDataset",
    "ComposeDataset",
    "DataLoader",
    "Dataset",
    "DistributedBatchSampler",
    "IterableDataset",
    "RandomSampler",
    "Sampler",
    "SequenceSampler",
    "Subset",
    "TensorDataset",
    "WeightedRandomSampler",
    "default_collate_fn",
    "get_worker_info",
    "random_split",
]
