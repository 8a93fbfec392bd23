"""House prices in Boston. A sample is 13 features, centred and scaled, and the price."""

from pathlib import Path
from typing import Any

import numpy as np

from refluid.data.sets import common
from refluid.data.workers import Reader

__all__ = ["test", "train"]

URL = "http://paddlemodels.bj.bcebos.com/uci_housing/housing.data"
MD5 = "d4accdce7a25600298819f8e28e8d593"
_FEATURES = "CRIM ZN INDUS CHAS NOX RM AGE DIS RAD TAX PTRATIO B LSTAT"
_TRAIN_SHARE = 0.8

feature_names = _FEATURES.split()


def parts(path: str | None = None) -> list[np.ndarray[Any, Any]]:
    numbers = Path(path or common.download(URL, "uci_housing", MD5)).read_text("utf-8-sig").split()
    table = np.array(numbers, float).reshape(-1, len(feature_names) + 1)
    features = table[:, :-1]
    features[:] = (features - features.mean(0)) / np.ptp(features, axis=0)
    return np.split(table, [int(len(table) * _TRAIN_SHARE)])


def _reader(rows: np.ndarray[Any, Any]) -> Reader:
    return lambda: ((row[:-1], row[-1:]) for row in rows)


def train() -> Reader:
    return _reader(parts()[0])


def test() -> Reader:
    return _reader(parts()[1])


def predict_reader() -> tuple[Any]:
    """The features of the first test sample."""
    return (parts()[1][0, :-1],)


def fetch() -> None:
    common.download(URL, "uci_housing", MD5)
