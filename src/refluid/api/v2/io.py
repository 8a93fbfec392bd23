"""`paddle.io`: data sets that are indexed or iterated, their samplers, and the loader."""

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
    "get_worker_info",
    "random_split",
]
