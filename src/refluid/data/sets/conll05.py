"""Semantic roles, of which only the test part is public.

A sample is nine sequences: the words, each of the five words around the verb, the verb, a mark on
those five, and the labels.
"""

import gzip
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

from refluid.data.sets import common
from refluid.data.sets._archives import member, numbered
from refluid.data.workers import Reader

__all__ = ["get_dict", "get_embedding", "test"]

_HOST = "http://paddlemodels.bj.bcebos.com/"
DATA_URL, DATA_MD5 = _HOST + "conll05st/conll05st-tests.tar.gz", "387719152ae52d60422c016e92a742fc"
WORDDICT_URL, WORDDICT_MD5 = _HOST + "conll05st%2FwordDict.txt", "ea7fb7d4c75cc6254716f0177a506baa"
VERBDICT_URL, VERBDICT_MD5 = _HOST + "conll05st%2FverbDict.txt", "0d2977293bbb6cbefab5b0f97db1e77c"
TRGDICT_URL, TRGDICT_MD5 = _HOST + "conll05st%2FtargetDict.txt", "d8c7f03ceb5fc2e5a0fa7503a4353751"
EMB_URL, EMB_MD5 = _HOST + "conll05st%2Femb", "bf436eb0faa1f6f9103017f8be57cdb7"
UNK_IDX = 0

Ids: TypeAlias = dict[str, int]


def _lines(path: str) -> list[str]:
    return [line.decode().strip() for line in Path(path).read_bytes().splitlines()]


def read_dicts(word_file: str, verb_file: str, label_file: str) -> tuple[dict[str, int], ...]:
    """The ids of words, of verbs and of labels."""
    roles = {line[2:] for line in _lines(label_file) if line[:2] in ("B-", "I-")}
    labels = [f"{place}-{role}" for role in sorted(roles) for place in "BI"]
    return numbered(_lines(word_file)), numbered(_lines(verb_file)), numbered([*labels, "O"])


def get_dict() -> tuple[dict[str, int], ...]:
    """The ids of words, of verbs and of labels."""
    files = (WORDDICT_URL, WORDDICT_MD5), (VERBDICT_URL, VERBDICT_MD5), (TRGDICT_URL, TRGDICT_MD5)
    return read_dicts(*(common.download(url, "conll05st", md5sum) for url, md5sum in files))


def get_embedding() -> str:
    """The path of the trained word vectors."""
    return common.download(EMB_URL, "conll05st", EMB_MD5)


def _labels(brackets: Iterable[str]) -> Iterator[str]:
    """`(A0*`, `*)` and `*` become B-A0, I-A0 and O."""
    inside = "O"
    for cell in brackets:
        if cell.startswith("("):
            role = cell[1 : cell.index("*")]
            inside = f"I-{role}"
            yield f"B-{role}"
        else:
            yield inside
        if cell.endswith(")"):
            inside = "O"


def _propositions(path: str) -> Iterator[tuple[list[str], str, list[str]]]:
    word_lines, role_lines = (
        gzip.decompress(member(path, f"test.wsj.{part}.gz")).decode().splitlines()
        for part in ("words", "props")
    )
    rows = (
        [word.strip(), *roles.split()] for word, roles in zip(word_lines, role_lines, strict=False)
    )
    for is_sentence, sentence in itertools.groupby(rows, lambda row: len(row) > 1):
        if is_sentence:
            words, verbs, *columns = zip(*sentence, strict=False)
            for verb, column in zip((v for v in verbs if v != "-"), columns, strict=False):
                yield list(words), verb, list(_labels(column))


def reader_of(path: str, word_ids: Ids, verb_ids: Ids, label_ids: Ids) -> Reader:
    def read() -> Iterator[tuple[Sequence[int | None], ...]]:
        for words, verb, labels in _propositions(path):
            at, length = labels.index("B-V"), len(words)
            around = ["bos", "bos", *words, "eos", "eos"][at : at + 5]
            yield (
                [word_ids.get(word, UNK_IDX) for word in words],
                *([word_ids.get(word, UNK_IDX)] * length for word in around),
                [verb_ids.get(verb)] * length,
                [int(abs(index - at) <= 2) for index in range(length)],
                [label_ids.get(label) for label in labels],
            )

    return read


def test() -> Reader:
    return reader_of(common.download(DATA_URL, "conll05st", DATA_MD5), *get_dict())


def fetch() -> None:
    test()
    get_embedding()
