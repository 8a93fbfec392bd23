"""Each example for a few steps. `make examples` runs them in full."""

import importlib
from argparse import Namespace

import numpy as np
import paddle.fluid as fluid
import pytest

from examples.common import Figure, conclude

EXAMPLES = ["video", "ocr", "encoder", "two_tasks", "metric_learning", "vocoder", "compression"]


def run(name, out, *flags):
    main = importlib.import_module(f"examples.{name}.__main__").main
    with fluid.unique_name.guard(), fluid.scope_guard(fluid.Scope()):  # As in a new process.
        main(["--quick", "--out", str(out), *map(str, flags)])


def weights(path):
    return fluid.load_program_state(str(path))


@pytest.mark.parametrize("name", EXAMPLES)
def test_it_trains_exports_and_resumes_on_given_data(name, tmp_path, capsys):
    run(name, tmp_path)
    assert "resumed" not in capsys.readouterr().out
    assert any((tmp_path / "export").iterdir())
    run(name, tmp_path, "--resume", "--steps", 5, "--data", tmp_path / "data")
    assert "resumed after step 3" in capsys.readouterr().out


def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path):
    run("two_tasks", tmp_path / "whole", "--steps", 5)
    run("two_tasks", tmp_path / "parts")
    run("two_tasks", tmp_path / "parts", "--steps", 5, "--resume")
    whole, parts = (
        weights(tmp_path / out / "checkpoints/both/step_5.type") for out in ("whole", "parts")
    )
    assert "shared_embedding" in whole
    np.testing.assert_equal(parts, whole)


def test_fine_tuning_starts_from_a_lone_weights_file(tmp_path):
    run("video", tmp_path, "--nets", "tsm", "--steps", 1)
    lone = (tmp_path / "export/tsm.pdparams").rename(tmp_path / "lone.pdparams")
    flags = "--data", tmp_path / "data_8_classes", "--weights", lone, "--seed", 2
    run("video", tmp_path / "tuned", "--nets", "tsm", "--steps", 1, *flags)
    before, after = weights(lone), weights(tmp_path / "tuned/export/tsm.pdparams")
    assert (before["head_bias"].shape, after["head_bias"].shape) == ((4,), (8,))
    # Adam's first step moves no weight by more than the learning rate.
    np.testing.assert_allclose(after["conv2d_0.w_0"], before["conv2d_0.w_0"], atol=0.0101)


@pytest.mark.parametrize("value", [0.5, float("nan")])
def test_a_missed_figure_fails_only_on_generated_data(value, tmp_path):
    figure = Figure("accuracy", value, at_least=0.9)
    with pytest.raises(SystemExit, match=r"accuracy is .* its goal is 90\.0%"):
        conclude(Namespace(data=None, quick=False), figure)
    conclude(Namespace(data=tmp_path, quick=False), figure)
