"""`paddle.fluid.dataset`."""

from refluid.data.slots import (
    DataFeedDesc,
    DatasetBase,
    DatasetFactory,
    InMemoryDataset,
    QueueDataset,
)

__all__ = ["DataFeedDesc", "DatasetBase", "DatasetFactory", "InMemoryDataset", "QueueDataset"]
