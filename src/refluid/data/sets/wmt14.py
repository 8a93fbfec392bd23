"""French to English. A sample is the ids of the source, of the target, and of its next words."""

from collections.abc import Iterator
from typing import Any

from refluid.data.sets import common
from refluid.data.sets._archives import member, members, numbered, sentence_pairs
from refluid.data.workers import Reader

__all__ = ["gen", "get_dict", "test", "train"]

URL_TRAIN = "http://paddlemodels.bj.bcebos.com/wmt/wmt14.tgz"
MD5_TRAIN = "0791583d57d5beb693b9414c5b36798c"
START, END, UNK = "<s>", "<e>", "<unk>"
UNK_IDX = 2
_LONGEST = 80


def _archive() -> str:
    return common.download(URL_TRAIN, "wmt14", MD5_TRAIN)


def _words(path: str, side: str, size: int) -> list[str]:
    return [line.strip().decode() for line in member(path, f"{side}.dict").splitlines()[:size]]


def reader_creator(tar_file: str, file_name: str, dict_size: int) -> Reader:
    def read() -> Iterator[tuple[list[int], ...]]:
        sources, targets = (numbered(_words(tar_file, side, dict_size)) for side in ("src", "trg"))
        for _, content in members(tar_file, lambda name: name.endswith(file_name)):
            for source, target in sentence_pairs(content):
                given = [sources.get(word, UNK_IDX) for word in (START, *source, END)]
                wanted = [targets.get(word, UNK_IDX) for word in (START, *target, END)]
                if max(len(given), len(target)) <= _LONGEST:
                    yield given, wanted[:-1], wanted[1:]

    return read


def train(dict_size: int) -> Reader:
    return reader_creator(_archive(), "train/train", dict_size)


def test(dict_size: int) -> Reader:
    return reader_creator(_archive(), "test/test", dict_size)


def gen(dict_size: int) -> Reader:
    return reader_creator(_archive(), "gen/gen", dict_size)


def get_dict(
    dict_size: int, reverse: bool = True, path: str | None = None
) -> tuple[dict[Any, Any], ...]:
    """For the source and the target: words by id, or if not `reverse`, ids by word."""
    path = path or _archive()
    sides = [_words(path, side, dict_size) for side in ("src", "trg")]
    return tuple(dict(enumerate(words)) if reverse else numbered(words) for words in sides)


def fetch() -> None:
    _archive()
