"""Slot files: text in which each line is a sample, and each slot a count and then that many values."""

from refluid.data.slots.datasets import DatasetBase, DatasetFactory, InMemoryDataset, QueueDataset
from refluid.data.slots.description import DataFeedDesc

__all__ = ["DataFeedDesc", "DatasetBase", "DatasetFactory", "InMemoryDataset", "QueueDataset"]
