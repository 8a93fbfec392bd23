"""Sentences on disk: a folder for each task, with lists of texts and labels."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from examples.common import read_labels, read_list, write_list

COLUMNS = ("text", "label")
TASKS = ("topic", "type")

TOPICS = (
    "goal match referee league coach stadium trophy striker penalty team",
    "soup oven recipe bread spice dinner kitchen sauce noodle chef",
    "bank loan price market budget invoice profit tax share wage",
    "storm cloud frost rain forecast wind thunder fog snow drought",
)
FILLERS = "good late new strange big small old fine early usual"
# A statement, a question and a denial. The first two have the same words, so order matters.
TYPES = (
    ("the {a} {x} is {b} after the {y}", "this {x} was {b}", "a {x} can be {a} and not {b}"),
    ("is the {a} {x} {b} after the {y}", "was this {x} {b}", "can a {x} be {a} and not {b}"),
    (
        "the {a} {x} is not {b} after the {y}",
        "this {x} was not {b}",
        "a {x} can not be {a} and {b}",
    ),
)


class Sentences(NamedTuple):
    words: list[list[str]]
    labels: list[int]


def generate(folder: Path, count: int, seed: int) -> Path:
    """Different sentences from templates. Each goes to one task, and has only that task's label."""
    rng = np.random.default_rng(seed)
    labelled: dict[str, tuple[int, int]] = {}
    while len(labelled) < len(TASKS) * count:
        topic, kind = rng.integers(len(TOPICS)), rng.integers(len(TYPES))
        (x, y), (a, b) = rng.choice(TOPICS[topic].split(), 2), rng.choice(FILLERS.split(), 2)
        labelled[rng.choice(TYPES[kind]).format(x=x, y=y, a=a, b=b)] = int(topic), int(kind)
    for index, task in enumerate(TASKS):
        rows = [(text, labels[index]) for text, labels in labelled.items()][index :: len(TASKS)]
        write_list(folder / task / "train.tsv", COLUMNS, rows[count // 4 :])
        write_list(folder / task / "test.tsv", COLUMNS, rows[: count // 4])
    return folder


def split_words(text: str) -> list[str]:
    """Words and punctuation marks. Each Chinese character is a word."""
    return re.findall(r"[^\W\u3400-\u9fff]+|\S", text.lower())


def read(file: Path, encoding: str, classes: int | None = None) -> Sentences:
    rows = read_list(file, COLUMNS, encoding)
    return Sentences([split_words(row["text"]) for row in rows], read_labels(rows, classes))
