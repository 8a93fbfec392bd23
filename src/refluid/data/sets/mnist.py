"""Handwritten digits. A sample is 784 pixels from -1 to 1, and the digit."""

import gzip
from collections.abc import Iterator
from typing import Any

import numpy as np

from refluid.data.sets import common
from refluid.data.workers import Reader

__all__ = ["test", "train"]

URL_PREFIX = "https://dataset.bj.bcebos.com/mnist/"
TEST_IMAGE_URL = URL_PREFIX + "t10k-images-idx3-ubyte.gz"
TEST_IMAGE_MD5 = "9fb629c4189551a2d022fa330f9573f3"
TEST_LABEL_URL = URL_PREFIX + "t10k-labels-idx1-ubyte.gz"
TEST_LABEL_MD5 = "ec29112dd5afa0611ce80d1b7f02629c"
TRAIN_IMAGE_URL = URL_PREFIX + "train-images-idx3-ubyte.gz"
TRAIN_IMAGE_MD5 = "f68b3c2dcbeaaa9fbdd348bbdeb94873"
TRAIN_LABEL_URL = URL_PREFIX + "train-labels-idx1-ubyte.gz"
TRAIN_LABEL_MD5 = "d53e105ee54ea40749a09fcbcd1e9432"


def rows(path: str) -> np.ndarray[Any, Any]:
    """An IDX file of bytes: four bytes that end with the rank, the sizes, and the values."""
    with gzip.open(path) as file:
        sizes = np.frombuffer(file.read(4 * file.read(4)[3]), ">u4")
        return np.frombuffer(file.read(), "uint8").reshape(int(sizes[0]), -1)


def reader_creator(image_filename: str, label_filename: str, buffer_size: int = 100) -> Reader:
    def read() -> Iterator[tuple[Any, int]]:
        for pixels, label in zip(rows(image_filename), rows(label_filename), strict=True):
            yield pixels.astype("float32") / 255 * 2 - 1, int(label[0])

    return read


def train() -> Reader:
    return reader_creator(
        common.download(TRAIN_IMAGE_URL, "mnist", TRAIN_IMAGE_MD5),
        common.download(TRAIN_LABEL_URL, "mnist", TRAIN_LABEL_MD5),
    )


def test() -> Reader:
    return reader_creator(
        common.download(TEST_IMAGE_URL, "mnist", TEST_IMAGE_MD5),
        common.download(TEST_LABEL_URL, "mnist", TEST_LABEL_MD5),
    )


def fetch() -> None:
    train()
    test()
