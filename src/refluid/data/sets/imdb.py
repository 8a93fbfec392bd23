"""Film reviews. A sample is the ids of the words, and 0 for praise or 1 for blame."""

import collections
import re
import string
from collections.abc import Iterator, Mapping
from typing import Any

from refluid.data.sets import common
from refluid.data.sets._archives import members, numbered
from refluid.data.workers import Reader

__all__ = ["build_dict", "test", "train", "word_dict"]

URL = "https://dataset.bj.bcebos.com/imdb%2FaclImdb_v1.tar.gz"
MD5 = "7c2ac02c03563afcf9b574c7e56c153a"
EVERY_REVIEW = re.compile(r"aclImdb/(train|test)/(pos|neg)/.*\.txt$")
_CUTOFF = 150


def tokenize(pattern: re.Pattern[str], path: str | None = None) -> Iterator[list[bytes]]:
    """The words of each review whose path matches."""
    for _, review in members(path or common.download(URL, "imdb", MD5), pattern.match):
        yield review.translate(None, string.punctuation.encode()).lower().split()


def build_dict(pattern: re.Pattern[str], cutoff: int, path: str | None = None) -> dict[Any, int]:
    """Ids for the words seen over `cutoff` times. As on Fluid, keys are bytes, but for "<unk>"."""
    counts = collections.Counter(word for review in tokenize(pattern, path) for word in review)
    words = sorted((w for w in counts if counts[w] > cutoff), key=lambda w: (-counts[w], w))
    return numbered([*words, "<unk>"])


def word_dict() -> dict[Any, int]:
    return build_dict(EVERY_REVIEW, _CUTOFF)


def reader_of(part: str, word_idx: Mapping[Any, int], path: str | None = None) -> Reader:
    unknown = word_idx["<unk>"]
    samples = [
        ([word_idx.get(word, unknown) for word in review], label)
        for label, folder in enumerate(("pos", "neg"))
        for review in tokenize(re.compile(rf"aclImdb/{part}/{folder}/.*\.txt$"), path)
    ]
    return lambda: iter(samples)


def train(word_idx: Mapping[Any, int]) -> Reader:
    return reader_of("train", word_idx)


def test(word_idx: Mapping[Any, int]) -> Reader:
    return reader_of("test", word_idx)


def fetch() -> None:
    common.download(URL, "imdb", MD5)
