"""A million film ratings. A sample is the user's fields, the film's, and [a rating from -3 to 5]."""

import functools
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from refluid.data.sets import common
from refluid.data.sets._archives import numbered
from refluid.data.workers import Reader

URL = "https://dataset.bj.bcebos.com/movielens%2Fml-1m.zip"
MD5 = "c4d9eecfca2ab87c1945afe126590906"

age_table = [1, 18, 25, 35, 45, 50, 56]


@dataclass
class MovieInfo:
    index: int
    categories: list[str]
    title: str
    catalogue: "Catalogue" = field(repr=False)

    def value(self) -> list[Any]:
        kinds = [self.catalogue.categories[name] for name in self.categories]
        return [self.index, kinds, [self.catalogue.words[w] for w in self.title.lower().split()]]


@dataclass
class UserInfo:
    index: int
    is_male: bool
    age: int  # An index into age_table.
    job_id: int

    def value(self) -> list[int]:
        return [self.index, int(not self.is_male), self.age, self.job_id]


class Catalogue:
    def __init__(self, path: str) -> None:
        self.path = path
        self.movies = {
            int(index): MovieInfo(
                int(index), kinds.split("|"), re.sub(r"\(\d+\)$", "", title), self
            )
            for index, title, kinds in self.rows("movies")
        }
        self.users = {
            int(index): UserInfo(int(index), gender == "M", age_table.index(int(age)), int(job))
            for index, gender, age, job, _ in self.rows("users")
        }
        movies = self.movies.values()
        self.words = numbered(sorted({w for movie in movies for w in movie.title.lower().split()}))
        self.categories = numbered(sorted({name for movie in movies for name in movie.categories}))

    def rows(self, table: str) -> Iterator[list[str]]:
        with zipfile.ZipFile(self.path) as archive:
            lines = archive.read(f"ml-1m/{table}.dat").splitlines()
        return (line.decode("latin-1").strip().split("::") for line in lines)


_catalogue_at = functools.lru_cache(1)(Catalogue)


def _catalogue() -> Catalogue:
    return _catalogue_at(common.download(URL, "movielens", MD5))


def ratings(
    is_test: bool, rand_seed: int, test_ratio: float, catalogue: Catalogue | None = None
) -> Iterator[list[Any]]:
    catalogue, draws = catalogue or _catalogue(), np.random.RandomState(rand_seed)
    for user, movie, stars, _ in catalogue.rows("ratings"):
        if (draws.random_sample() < test_ratio) == is_test:
            fields = catalogue.users[int(user)].value() + catalogue.movies[int(movie)].value()
            yield [*fields, [float(stars) * 2 - 5]]


def train(rand_seed: int = 0, test_ratio: float = 0.1) -> Reader:
    return functools.partial(ratings, False, rand_seed, test_ratio)


def test(rand_seed: int = 0, test_ratio: float = 0.1) -> Reader:
    return functools.partial(ratings, True, rand_seed, test_ratio)


def get_movie_title_dict() -> dict[str, int]:
    return _catalogue().words


def movie_categories() -> dict[str, int]:
    return _catalogue().categories


def movie_info() -> dict[int, MovieInfo]:
    return _catalogue().movies


def user_info() -> dict[int, UserInfo]:
    return _catalogue().users


def max_movie_id() -> int:
    return max(movie_info())


def max_user_id() -> int:
    return max(user_info())


def max_job_id() -> int:
    return max(user.job_id for user in user_info().values())


def fetch() -> None:
    common.download(URL, "movielens", MD5)
