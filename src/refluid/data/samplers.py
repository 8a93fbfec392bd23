"""Data sets that are indexed, and the orders in which to index them."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from refluid.data.batches import as_array
from refluid.data.decorators import groups
from refluid.errors import ArgumentError, listing
from refluid.ops.collective import world


class Dataset:
    """Define `__getitem__` and `__len__`."""

    def __getitem__(self, idx: int) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")


class IterableDataset(Dataset):
    """Define `__iter__`. Each worker runs it whole: `get_worker_info` tells them apart."""

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def __len__(self) -> int:
        raise TypeError(f"{type(self).__name__} is an IterableDataset, which has no length")


class TensorDataset(Dataset):
    """Sample `i` is row `i` of each array."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        self.tensors = [as_array(tensor) for tensor in tensors]
        if len({len(tensor) for tensor in self.tensors}) != 1:
            raise ArgumentError(f"the tensors have {listing(map(len, self.tensors))} rows")

    def __getitem__(self, idx: int) -> tuple[Any, ...]:
        return tuple(np.atleast_1d(tensor[idx]) for tensor in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class Subset(Dataset):
    def __init__(self, dataset: Dataset, indices: Sequence[int]) -> None:
        self.dataset = dataset
        self.indices = indices

    def __getitem__(self, idx: int) -> Any:
        return self.dataset[self.indices[idx]]

    def __len__(self) -> int:
        return len(self.indices)


class ChainDataset(IterableDataset):
    def __init__(self, datasets: Iterable[IterableDataset]) -> None:
        self.datasets = list(datasets)

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain(*self.datasets)


class ComposeDataset(Dataset):
    """Sample `i` has the fields of sample `i` of each data set."""

    def __init__(self, datasets: Iterable[Dataset]) -> None:
        self.datasets = list(datasets)
        if len({len(dataset) for dataset in self.datasets}) != 1:
            raise ArgumentError(f"the data sets have {listing(map(len, self.datasets))} samples")

    def __getitem__(self, idx: int) -> tuple[Any, ...]:
        samples = (dataset[idx] for dataset in self.datasets)
        return tuple(f for s in samples for f in (s if isinstance(s, list | tuple) else [s]))

    def __len__(self) -> int:
        return len(self.datasets[0])


def random_split(dataset: Dataset, lengths: Sequence[int], generator: None = None) -> list[Subset]:
    """Divide the samples at random into parts of these lengths."""
    if generator is not None:
        raise ArgumentError("random_split cannot use a generator", fix="call np.random.seed")
    if sum(lengths) != len(dataset):
        raise ArgumentError(f"the lengths add up to {sum(lengths)}, not to {len(dataset)} samples")
    parts = np.split(np.random.permutation(len(dataset)), np.cumsum(lengths)[:-1])
    return [Subset(dataset, part.tolist()) for part in parts]


class Sampler:
    """Gives indices. This one gives them all, in order."""

    def __init__(self, data_source: Any = None) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[Any]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class SequenceSampler(Sampler):
    """All indices, in order."""


class RandomSampler(Sampler):
    """Indices at random, from NumPy's generator."""

    weights: Any = None

    def __init__(
        self,
        data_source: Any,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Iterator[int] | None = None,
    ) -> None:
        super().__init__(data_source)
        self.replacement = replacement
        self.num_samples = num_samples
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        if self.generator is not None:
            return itertools.islice(self.generator, len(self))
        size = len(self.data_source)
        return map(int, np.random.choice(size, len(self), self.replacement, self.weights))

    def __len__(self) -> int:
        return self.num_samples or len(self.data_source)


class WeightedRandomSampler(RandomSampler):
    def __init__(self, weights: Any, num_samples: int, replacement: bool = True) -> None:
        shares = as_array(weights).astype(float)
        super().__init__(shares, replacement, num_samples)
        self.weights = shares / shares.sum()


class BatchSampler(Sampler):
    """Gives lists of indices: of a whole data set, or of those that a sampler or a list gives."""

    def __init__(
        self,
        dataset: Dataset | None = None,
        sampler: Any = None,
        shuffle: bool = False,
        batch_size: int = 1,
        drop_last: bool = False,
        *,
        indices: Sequence[int] | None = None,
    ) -> None:
        given: list[Any] = [source for source in (dataset, sampler, indices) if source is not None]
        if len(given) != 1:
            raise ArgumentError("BatchSampler needs either a dataset, or a sampler, or indices")
        if batch_size < 1:
            raise ArgumentError(f"batch_size must be 1 or more, but it is {batch_size}")
        # The length is not read yet: some data sets are filled after their sampler is made.
        self.sampler: Any = given[0] if dataset is None else SequenceSampler(dataset)
        self._order: list[int] = []
        self.shuffle = shuffle
        self.batch_size = batch_size
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[int]]:
        if not self.shuffle:
            return groups(self.sampler, self.batch_size, self.drop_last)
        if len(self._order) != len(self.sampler):
            self._order = list(self.sampler)
        np.random.shuffle(self._order)
        return groups(self._order, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return _batch_count(len(self.sampler), self)


def _batch_count(samples: int, sampler: BatchSampler) -> int:
    return (samples + (0 if sampler.drop_last else sampler.batch_size - 1)) // sampler.batch_size


class DistributedBatchSampler(BatchSampler):
    """This trainer's batches. Some samples repeat, so that all trainers get as many."""

    def __init__(
        self,
        dataset: Dataset,
        batch_size: int,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = False,
        drop_last: bool = False,
    ) -> None:
        super().__init__(dataset, batch_size=batch_size, drop_last=drop_last)
        self.dataset = dataset
        self.shuffle = shuffle
        self.nranks = num_replicas or world.size()
        self.local_rank = world.rank() if rank is None else rank
        self.epoch = 0
        self.num_samples = -(-len(dataset) // self.nranks)
        self.total_size = self.num_samples * self.nranks

    def set_epoch(self, epoch: int) -> None:
        """The seed of the next shuffle, which all trainers share."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        order = np.resize(np.arange(len(self.dataset)), self.total_size)
        if self.shuffle:
            np.random.RandomState(self.epoch).shuffle(order)
            self.epoch += 1
        for step in groups(order.tolist(), self.batch_size * self.nranks):
            size = len(step) // self.nranks
            if size == self.batch_size or not self.drop_last:
                yield step[self.local_rank * size : (self.local_rank + 1) * size]

    def __len__(self) -> int:
        return _batch_count(self.num_samples, self)
