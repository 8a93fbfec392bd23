"""English and German captions. A sample is the ids of the source, the target, and its next words."""

import collections
from collections.abc import Iterator
from typing import Any

from refluid.data.sets import common
from refluid.data.sets._archives import member, numbered, sentence_pairs
from refluid.data.workers import Reader
from refluid.errors import ArgumentError

__all__ = ["fetch", "get_dict", "test", "train", "validation"]

DATA_URL = "http://paddlemodels.bj.bcebos.com/wmt/wmt16.tar.gz"
DATA_MD5 = "0c38be43600334966403524a40dcd81e"
TOTAL_EN_WORDS, TOTAL_DE_WORDS = 11250, 19220
START_MARK, END_MARK, UNK_MARK = "<s>", "<e>", "<unk>"


def _archive() -> str:
    return common.download(DATA_URL, "wmt16", DATA_MD5, "wmt16.tar.gz")


def _column(lang: str) -> int:
    if lang not in ("en", "de"):
        raise ArgumentError(f"the language is 'en' or 'de', not {lang!r}")
    return int(lang == "de")


def _words(path: str, column: int, size: int) -> list[str]:
    pairs = sentence_pairs(member(path, "wmt16/train"))
    counts = collections.Counter(word for pair in pairs for word in pair[column])
    words = [START_MARK, END_MARK, UNK_MARK, *(word for word, _ in counts.most_common())]
    return words[: min(size, (TOTAL_EN_WORDS, TOTAL_DE_WORDS)[column])]


def reader_of(
    part: str, source_size: int, target_size: int, lang: str, path: str | None = None
) -> Reader:
    first, path = _column(lang), path or _archive()
    sources = numbered(_words(path, first, source_size))
    targets = numbered(_words(path, 1 - first, target_size))

    def encode(words: list[str], ids: dict[str, int]) -> list[int]:
        return [ids.get(word, ids[UNK_MARK]) for word in (START_MARK, *words, END_MARK)]

    def read() -> Iterator[tuple[list[int], ...]]:
        for pair in sentence_pairs(member(path, f"wmt16/{part}")):
            wanted = encode(pair[1 - first], targets)
            yield encode(pair[first], sources), wanted[:-1], wanted[1:]

    return read


def train(src_dict_size: int, trg_dict_size: int, src_lang: str = "en") -> Reader:
    return reader_of("train", src_dict_size, trg_dict_size, src_lang)


def test(src_dict_size: int, trg_dict_size: int, src_lang: str = "en") -> Reader:
    return reader_of("test", src_dict_size, trg_dict_size, src_lang)


def validation(src_dict_size: int, trg_dict_size: int, src_lang: str = "en") -> Reader:
    return reader_of("val", src_dict_size, trg_dict_size, src_lang)


def get_dict(
    lang: str, dict_size: int, reverse: bool = False, path: str | None = None
) -> dict[Any, Any]:
    """Ids by word, or if `reverse`, words by id."""
    words = _words(path or _archive(), _column(lang), dict_size)
    return dict(enumerate(words)) if reverse else numbered(words)


def fetch() -> None:
    _archive()
