"""Pascal VOC segmentation. A sample is a photograph and its mask, as arrays. It needs Pillow."""

import importlib
import tarfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from refluid.data.sets import common
from refluid.data.sets._archives import member
from refluid.data.workers import Reader

__all__ = ["test", "train", "val"]

VOC_URL = "http://host.robots.ox.ac.uk/pascal/VOC/voc2012/VOCtrainval_11-May-2012.tar"
VOC_MD5 = "6cd6e144f989b92b3379bac3b3de84fd"
SET_FILE = "VOCdevkit/VOC2012/ImageSets/Segmentation/{}.txt"
DATA_FILE = "VOCdevkit/VOC2012/JPEGImages/{}.jpg"
LABEL_FILE = "VOCdevkit/VOC2012/SegmentationClass/{}.png"


def _reader(part: str) -> Reader:
    path, pillow = (
        common.download(VOC_URL, "voc2012", VOC_MD5),
        importlib.import_module("PIL.Image"),
    )

    def read() -> Iterator[tuple[Any, ...]]:
        with tarfile.open(path) as archive:
            for name in member(path, SET_FILE.format(part)).decode().split():
                files = (archive.extractfile(kind.format(name)) for kind in (DATA_FILE, LABEL_FILE))
                yield tuple(np.array(pillow.open(file)) for file in files)

    return read


# The parts do not have the archive's names for them, but they are those that Fluid gave.
def train() -> Reader:
    return _reader("trainval")


def test() -> Reader:
    return _reader("train")


def val() -> Reader:
    return _reader("val")
