"""Two thousand film reviews. A sample is the ids of the words, and 0 for blame or 1 for praise."""

import collections
import re
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any, Self

from refluid.data.sets import common

__all__ = ["get_word_dict", "test", "train"]

URL = "https://corpora.bj.bcebos.com/movie_reviews%2Fmovie_reviews.zip"
MD5 = "155de2b77c6834dd8eea7cbe88e93acb"
NUM_TRAINING_INSTANCES = 1600
NUM_TOTAL_INSTANCES = 2000


class _Samples(Iterator[Any]):
    """Fluid gave an iterator here, where other data sets give a reader. This is both."""

    def __init__(self, samples: Iterable[Any]) -> None:
        self._samples, self._rest = samples, iter(samples)

    def __next__(self) -> Any:
        return next(self._rest)

    def __call__(self) -> Self:
        return type(self)(self._samples)


def fetch() -> str:
    return common.download(URL, "corpora", md5sum=MD5, save_name="movie_reviews.zip")


def _reviews() -> list[list[list[str]]]:
    """The words and the runs of punctuation of each review, for each label."""
    with zipfile.ZipFile(fetch()) as archive:
        return [
            [
                re.findall(r"\w+|[^\w\s]+", archive.read(name).decode())
                for name in sorted(archive.namelist())
                if re.fullmatch(rf"movie_reviews/{label}/.*\.txt", name)
            ]
            for label in ("neg", "pos")
        ]


def _ids(reviews: list[list[list[str]]]) -> list[tuple[str, int]]:
    counts = collections.Counter(word for part in reviews for review in part for word in review)
    return [(word, index) for index, (word, _) in enumerate(counts.most_common())]


def get_word_dict() -> list[tuple[str, int]]:
    """Each word with its id, the most frequent first."""
    return _ids(_reviews())


def load_sentiment_data() -> list[tuple[list[int], int]]:
    ids = dict(_ids(reviews := _reviews()))
    return [
        ([ids[word.lower()] for word in review], label)
        for pair in zip(*reviews, strict=False)
        for label, review in enumerate(pair)
    ]


def train() -> _Samples:
    return _Samples(load_sentiment_data()[:NUM_TRAINING_INSTANCES])


def test() -> _Samples:
    return _Samples(load_sentiment_data()[NUM_TRAINING_INSTANCES:])
