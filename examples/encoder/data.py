"""Texts on disk, and their tokens."""

from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from examples.common import read_labels, read_list, write_list

COLUMNS = ("text", "label")
OPENINGS = ("", "honestly", "i think", "to be fair", "all in all")
THINGS = ("food", "room", "plot", "service", "music", "view", "hotel bar", "last act")
OPINIONS = ("bad poor dull awful weak rude", "good fine great lovely superb pleasant")


class Texts(NamedTuple):
    texts: list[str]
    labels: NDArray[np.int64]  # [texts, 1]


def generate(folder: Path, count: int, seed: int) -> Path:
    """Different reviews whose verdict follows "but". A "not" reverses it, so order matters."""
    rng, labelled = np.random.default_rng(seed), dict[str, int]()

    def clause(liked: int) -> str:
        negated = int(rng.random() < 0.3)
        opinion = rng.choice(OPINIONS[liked ^ negated].split())
        return f"the {rng.choice(THINGS)} was {'not ' * negated}{opinion}"

    while len(labelled) < count:
        liked = int(rng.integers(2))
        labelled[f"{rng.choice(OPENINGS)} {clause(1 - liked)} but {clause(liked)}".strip()] = liked
    rows = list(labelled.items())
    write_list(folder / "train.tsv", COLUMNS, rows[count // 4 :])
    write_list(folder / "test.tsv", COLUMNS, rows[: count // 4])
    return folder


def read(file: Path, encoding: str, classes: int | None = None) -> Texts:
    rows = read_list(file, COLUMNS, encoding)
    labels = np.array(read_labels(rows, classes), "int64").reshape(-1, 1)
    return Texts([row["text"] for row in rows], labels)


def make_tokenizer(texts: list[str]) -> Tokenizer:
    """BERT's rules for splitting, Chinese included, with the words that occur twice or more."""
    normalizer, splitter = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    split = (splitter.pre_tokenize_str(normalizer.normalize_str(text)) for text in texts)
    counts = Counter(word for words in split for word, _ in words)
    known = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *(word for word, n in counts.items() if n > 1)]
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(known)}, "[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.enable_padding()
    return tokenizer


def to_feed(tokenizer: Tokenizer, texts: list[str]) -> dict[str, NDArray[Any]]:
    encoded = tokenizer.encode_batch(texts)
    tokens = np.array([text.ids for text in encoded], "int64")
    return {
        "tokens": tokens,
        "positions": np.indices(tokens.shape, "int64")[1],
        "segments": np.array([text.type_ids for text in encoded], "int64"),
        "mask": np.array([text.attention_mask for text in encoded], "float32"),
    }
