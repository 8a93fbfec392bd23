"""Flowers of 102 kinds. A sample is 3 x 224 x 224 values, flat, and a label. It needs SciPy and OpenCV."""

import functools
import importlib
import os
from collections.abc import Callable, Iterator
from typing import Any

from refluid.data.decorators import map_readers, xmap_readers
from refluid.data.sets import common
from refluid.data.sets._archives import members
from refluid.data.sets.image import load_image_bytes, simple_transform
from refluid.data.workers import Reader

__all__ = ["test", "train", "valid"]

_FOLDER = "http://paddlemodels.bj.bcebos.com/flowers/"
DATA_URL, DATA_MD5 = _FOLDER + "102flowers.tgz", "52808999861908f626f3c1f4e79d11fa"
LABEL_URL, LABEL_MD5 = _FOLDER + "imagelabels.mat", "e0620be6f572b9609742df49c70aed4d"
SETID_URL, SETID_MD5 = _FOLDER + "setid.mat", "a5357ecc9cb78c4bef273ce3793fc85c"
# The archive's test part is the larger, so Fluid trains on that.
TRAIN_FLAG, TEST_FLAG, VALID_FLAG = "tstid", "trnid", "valid"

Mapper = Callable[[Any], Any]


def default_mapper(is_train: bool, sample: tuple[bytes, int]) -> tuple[Any, int]:
    image = load_image_bytes(sample[0])
    return simple_transform(
        image, 256, 224, is_train, mean=[103.94, 116.78, 123.68]
    ).ravel(), sample[1]


train_mapper = functools.partial(default_mapper, True)
test_mapper = functools.partial(default_mapper, False)


def fetch() -> list[str]:
    files = (DATA_URL, DATA_MD5), (LABEL_URL, LABEL_MD5), (SETID_URL, SETID_MD5)
    return [common.download(url, "flowers", md5sum) for url, md5sum in files]


def _reader(part: str, mapper: Mapper, buffered_size: int, use_xmap: bool, cycle: bool) -> Reader:
    images, label_file, parts_file = fetch()
    loadmat = importlib.import_module("scipy.io").loadmat
    every_label, numbers = loadmat(label_file)["labels"][0], loadmat(parts_file)[part][0]
    labels = {f"jpg/image_{number:05}.jpg": int(every_label[number - 1]) - 1 for number in numbers}

    def read() -> Iterator[tuple[bytes, int]]:
        while True:
            yield from ((jpeg, labels[name]) for name, jpeg in members(images, labels.__contains__))
            if not cycle:
                return

    threads = min(4, os.cpu_count() or 1)
    return (
        xmap_readers(mapper, read, threads, buffered_size)
        if use_xmap
        else map_readers(mapper, read)
    )


def train(
    mapper: Mapper = train_mapper,
    buffered_size: int = 1024,
    use_xmap: bool = True,
    cycle: bool = False,
) -> Reader:
    return _reader(TRAIN_FLAG, mapper, buffered_size, use_xmap, cycle)


def test(
    mapper: Mapper = test_mapper,
    buffered_size: int = 1024,
    use_xmap: bool = True,
    cycle: bool = False,
) -> Reader:
    return _reader(TEST_FLAG, mapper, buffered_size, use_xmap, cycle)


def valid(mapper: Mapper = test_mapper, buffered_size: int = 1024, use_xmap: bool = True) -> Reader:
    return _reader(VALID_FLAG, mapper, buffered_size, use_xmap, cycle=False)
