"""How the benchmark judges and draws figures. These are made up: no test takes time."""

import importlib
import pathlib
from types import SimpleNamespace

import pytest


@pytest.fixture
def compare(monkeypatch):
    monkeypatch.syspath_prepend(pathlib.Path(__file__).parents[1] / "benchmarks")
    return importlib.import_module("compare")


def test_the_baseline_is_the_fastest_paddle_with_the_right_numbers(compare, tmp_path):
    given = {
        "Paddle 1.8": (1.0, [6, 12, 6]),
        "Paddle 1.8 tuned": (1.5, [1, 1, 1]),
        "refluid": (1.001, [2, 4, 6]),
        "PyTorch": (9.0, [3, 6, 3]),
    }
    measured = compare.summarize(
        {
            name: SimpleNamespace(figures={"values": [value]}, turns=turns)
            for name, (value, turns) in given.items()
        }
    )
    assert measured["baseline"] == "Paddle 1.8"
    assert [found.get("speedup") for found in measured["contenders"].values()] == [1, None, 3, 2]
    compare.chart.draw({"threads": 2, "workloads": {"train/mlp": measured}}, tmp_path / "speed.svg")
    assert "3.0×" in (tmp_path / "speed.svg").read_text(encoding="utf-8")
