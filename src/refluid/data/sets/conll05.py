"""Semantic roles, of which only the test part is public.

A sample is nine sequences: the words, each of the five words around the verb, the verb, a mark on
those five, and the labels.
"""

import gzip
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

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


def _lines(url: str, md5sum: str) -> list[str]:
    content = Path(common.download(url, "conll05st", md5sum)).read_bytes()
    return [line.decode().strip() for line in content.splitlines()]


def get_dict() -> tuple[dict[str, int], dict[str, int], dict[str, int]]:
    """The ids of words, of verbs and of labels."""
    words, verbs = _lines(WORDDICT_URL, WORDDICT_MD5), _lines(VERBDICT_URL, VERBDICT_MD5)
    roles = {line[2:] for line in _lines(TRGDICT_URL, TRGDICT_MD5) if line[:2] in ("B-", "I-")}
    labels = [f"{place}-{role}" for role in sorted(roles) for place in "BI"]
    return numbered(words), numbered(verbs), numbered([*labels, "O"])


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


def test() -> Reader:
    word_ids, verb_ids, label_ids = get_dict()
    path = common.download(DATA_URL, "conll05st", DATA_MD5)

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


def fetch() -> None:
    test()
    get_embedding()
