"""The Penn Treebank. A sample is an n-gram of ids, or a sentence and the same one step ahead."""

import collections
import enum
from collections.abc import Iterator, Mapping
from typing import Any

from refluid.data.sets import common
from refluid.data.sets._archives import member, numbered
from refluid.data.workers import Reader
from refluid.errors import ArgumentError

__all__ = ["build_dict", "test", "train"]

URL = "https://dataset.bj.bcebos.com/imikolov%2Fsimple-examples.tgz"
MD5 = "30177ea32e27c525793142b6bf2c8e2d"


class DataType(enum.IntEnum):
    NGRAM = 1
    SEQ = 2


def _sentences(part: str, path: str | None) -> list[list[Any]]:
    """Words are bytes, and the marks around each sentence are text, as on Fluid."""
    content = member(path or common.download(URL, "imikolov", MD5), f"data/ptb.{part}.txt")
    return [["<s>", *line.split(), "<e>"] for line in content.splitlines()]


def build_dict(min_word_freq: int = 50, path: str | None = None) -> dict[Any, int]:
    """Ids for the words seen over `min_word_freq` times, the most frequent first."""
    counts = collections.Counter(
        w for s in _sentences("train", path) + _sentences("valid", path) for w in s
    )
    words = [word for word in counts if counts[word] > min_word_freq]
    words.sort(key=lambda w: (-counts[w], w.encode() if isinstance(w, str) else w))
    return numbered([*words, "<unk>"])


def reader_of(
    part: str, word_idx: Mapping[Any, int], n: int, data_type: int, path: str | None = None
) -> Reader:
    if data_type not in list(DataType) or (data_type == DataType.NGRAM and n < 0):
        raise ArgumentError("data_type is DataType.SEQ, or DataType.NGRAM with n above 0")

    def read() -> Iterator[tuple[Any, ...]]:
        for sentence in _sentences(part, path):
            ids = [word_idx.get(word, word_idx["<unk>"]) for word in sentence]
            if data_type == DataType.NGRAM:
                yield from (tuple(ids[end - n : end]) for end in range(n, len(ids) + 1))
            elif n <= 0 or len(ids) - 1 <= n:
                yield ids[:-1], ids[1:]

    return read


def train(word_idx: Mapping[Any, int], n: int, data_type: int = DataType.NGRAM) -> Reader:
    return reader_of("train", word_idx, n, data_type)


def test(word_idx: Mapping[Any, int], n: int, data_type: int = DataType.NGRAM) -> Reader:
    return reader_of("valid", word_idx, n, data_type)


def fetch() -> None:
    common.download(URL, "imikolov", MD5)
