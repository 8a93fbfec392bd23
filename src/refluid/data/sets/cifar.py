"""Small photographs of 10 or 100 kinds. A sample is 3 x 32 x 32 values from 0 to 1, flat, and a label."""

from collections.abc import Iterator
from typing import Any

from refluid.data.sets import common
from refluid.data.sets._archives import members
from refluid.data.workers import Reader
from refluid.formats.pickles import read_pickle

__all__ = ["test10", "test100", "train10", "train100"]

URL_PREFIX = "https://dataset.bj.bcebos.com/cifar/"
CIFAR10_URL = URL_PREFIX + "cifar-10-python.tar.gz"
CIFAR10_MD5 = "c58f30108f718f92721af3b95e74349a"
CIFAR100_URL = URL_PREFIX + "cifar-100-python.tar.gz"
CIFAR100_MD5 = "eb9058c3a382ffc7106e4002c42a8d85"


def samples(filename: str, sub_name: str) -> Iterator[tuple[str, Any, int]]:
    """The file, the 3,072 bytes and the class of each picture in the files whose names hold this."""
    for name, content in members(filename, lambda name: sub_name in name):
        stored = read_pickle(content, f"{name} in {filename}")
        batch = {k.decode() if isinstance(k, bytes) else k: v for k, v in stored.items()}
        labels = batch["labels" if "labels" in batch else "fine_labels"]
        for pixels, label in zip(batch["data"], labels, strict=True):
            yield name, pixels, int(label)


def reader_creator(filename: str, sub_name: str, cycle: bool = False) -> Reader:
    def read() -> Iterator[tuple[Any, int]]:
        while True:
            for _, pixels, label in samples(filename, sub_name):
                yield (pixels / 255).astype("float32"), label
            if not cycle:
                return

    return read


def train10(cycle: bool = False) -> Reader:
    return reader_creator(common.download(CIFAR10_URL, "cifar", CIFAR10_MD5), "data_batch", cycle)


def test10(cycle: bool = False) -> Reader:
    return reader_creator(common.download(CIFAR10_URL, "cifar", CIFAR10_MD5), "test_batch", cycle)


def train100() -> Reader:
    return reader_creator(common.download(CIFAR100_URL, "cifar", CIFAR100_MD5), "train")


def test100() -> Reader:
    return reader_creator(common.download(CIFAR100_URL, "cifar", CIFAR100_MD5), "test")


def fetch() -> None:
    train10()
    train100()
