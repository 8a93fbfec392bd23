"""`refluid export`."""

import dataclasses

import numpy as np
import onnx
import onnxruntime
import pytest
from click.testing import CliRunner

from refluid import fluid
from refluid.cli import main
from refluid.export import LOWERINGS

L = fluid.layers


@pytest.fixture
def export(exe, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(inputs, output, *options):
        exe.run(fluid.default_startup_program())
        fluid.io.save_inference_model("model", [x.name for x in inputs], [output], exe)
        return CliRunner().invoke(main, ["export", "model", "-o", "model.onnx", *options])

    return run


def input_shapes():
    return {
        x.name: [size.dim_value or None for size in x.type.tensor_type.shape.dim]
        for x in onnx.load("model.onnx").graph.input
    }


def test_sizes_that_the_graph_does_not_fix_are_open(export, exe):
    x = fluid.data("x", [1, 3, 16, 16])
    y = L.fc(L.pool2d(L.batch_norm(L.conv2d(x, 4, 3), "relu"), global_pooling=True), 2)
    assert "matches the Executor" in export([x], y).output
    assert input_shapes() == {"x": [None, 3, None, None]}
    model = onnx.load("model.onnx")
    assert [each.domain for each in model.opset_import] == [""]
    assert "BatchNormalization" not in {node.op_type for node in model.graph.node}
    x.need_check_feed = False
    feed = {"x": np.random.rand(5, 3, 9, 21).astype("float32")}
    expected = exe.run(fluid.default_main_program().clone(for_test=True), feed, [y])
    actual = onnxruntime.InferenceSession("model.onnx").run(None, feed)
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def test_sizes_that_the_graph_fixes_stay(export):
    x = fluid.data("x", [None, 3, 8, 10])
    export([x], L.fc(L.reduce_mean(x, 3), 2))
    assert input_shapes() == {"x": [None, 3, 8, None]}


def test_a_lod_comes_and_goes_as_offsets(export):
    x = fluid.data("x", [None, 1], "int64", lod_level=1)
    export([x], L.sequence_reverse(x))
    session = onnxruntime.InferenceSession("model.onnx")
    rows, offsets = session.run(None, {"x": [[1], [2], [3]], "x.lod0": [0, 2, 3]})
    assert (rows.ravel().tolist(), offsets.tolist()) == ([2, 1, 3], [0, 2, 3])
    assert session.get_outputs()[1].name == session.get_outputs()[0].name + ".lod0"


def test_a_mismatch_writes_nothing(export, monkeypatch, tmp_path):
    wrong = dataclasses.replace(LOWERINGS["tanh"], function=LOWERINGS["sigmoid"].function)
    monkeypatch.setitem(LOWERINGS, "tanh", wrong)
    (tmp_path / "model.onnx").write_text("earlier")
    x = fluid.data("x", [None, 4])
    result = export([x], L.tanh(x))
    assert result.exit_code == 1 and "does not match the Executor" in result.output
    assert (tmp_path / "model.onnx").read_text() == "earlier"


def test_an_operator_without_a_lowering_is_named(export, tmp_path):
    x = fluid.data("x", [None, 1], "int64")
    result = export([x], L.hash(x, 100))
    assert result.exit_code == 1 and "`hash`" in result.output
    assert not (tmp_path / "model.onnx").exists()


@pytest.fixture
def picky():
    """A model that takes only rows of 77 values, and does not say so."""
    x = fluid.data("x", [None, None])
    return [x], L.matmul(x, L.create_parameter([77, 2], "float32"))


def test_without_any_input_that_runs_the_result_is_unchecked(export, picky):
    result = export(*picky)
    assert result.exit_code == 0 and "unchecked" in result.output
    assert "matches" not in result.output and input_shapes() == {"x": [None, None]}


def test_a_given_input_is_checked_in_the_declared_type(export, picky):
    np.save("x.npy", np.random.rand(3, 77))
    assert "matches the Executor on 1 input\n" in export(*picky, "--input", "x=x.npy").output


@pytest.mark.parametrize(("name", "cause"), [("x", "77"), ("y", "has no input `y`")])
def test_a_wrong_input_is_explained(name, cause, export, picky, tmp_path):
    np.save("x.npy", np.zeros((3, 5), "float32"))
    result = export(*picky, "--input", f"{name}=x.npy")
    assert result.exit_code == 1 and cause in result.output
    assert not (tmp_path / "model.onnx").exists()


def test_an_export_replaces_an_earlier_one_but_not_the_model(export):
    x = fluid.data("x", [None, 4])
    y = L.fc(x, 2)
    assert [export([x], y).exit_code for _ in range(2)] == [0, 0]
    assert "Paddle model's files" in export([x], y, "-o", "model/__model__").output


def test_sizes_stay_fixed_if_the_export_is_wrong_only_at_others(export):
    x = fluid.data("x", [2, 6])
    y = L.reduce_sum(L.shape(L.squeeze(L.slice(x, [1], [2], [9]), [])))
    result = export([x], y)
    assert result.exit_code == 0 and "the declared sizes stay fixed" in result.output
    assert input_shapes() == {"x": [2, 6]}


def test_a_generated_input_that_only_onnx_runtime_refuses_is_noted(export):
    x = fluid.data("x", [None, 1, None, None])
    result = export([x], L.conv2d(x, 1, 65, stride=2))
    assert result.exit_code == 0 and "matches the Executor" in result.output
    assert "fails on `x` float32 [2, 1, 64, 64]" in result.output


def test_a_size_is_not_open_just_because_one_broadcasts(export):
    x = fluid.data("x", [None, 3])
    export([x], x * L.create_parameter([3], "float32"))
    assert input_shapes() == {"x": [None, 3]}
