"""`refluid quantize`, `predict` and `bench`, and the predictor on what `quantize` writes."""

import re

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

from refluid import fluid
from refluid.cli import main
from refluid.errors import (
    FileError,
    KernelError,
    LoDError,
    RangeError,
    ShapeError,
    UnsupportedError,
)

core, layers = fluid.core, fluid.layers
IMAGES = np.random.default_rng(0).random((6, 3, 8, 8), "float32")
WORDS = {"words": np.arange(7).reshape(7, 1), "words.lod0": np.array([0, 3, 4, 7])}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refluid(*arguments, fails=False):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result.output


def quantize(model, fails=False, **arrays):
    np.savez("data.npz", **arrays)
    return refluid("quantize", model, "--calibration", "data.npz", "-o", "int8.onnx", fails=fails)


def call(model, array, lod=()):
    predictor = core.create_paddle_predictor(core.AnalysisConfig(model))
    return predictor.run([core.PaddleTensor(array, lod=lod)])[0].as_ndarray()


@pytest.fixture
def vision(save):
    x = layers.conv2d(fluid.data("image", [None, 3, 8, 8]), 8, 3, padding=1, act="relu")
    x = layers.relu(x + layers.batch_norm(layers.conv2d(x, 8, 1), is_test=True))
    return save(layers.fc(layers.pool2d(x, 2, "max", 2), 4))


@pytest.fixture
def text(save):
    words = layers.embedding(fluid.data("words", [None, 1], "int64", 1), [10, 8])
    return save(layers.fc(layers.sequence_pool(words, "sum"), 4))


def test_quantize_reports_the_error_that_the_predictor_then_has(vision):
    said = quantize(vision, image=IMAGES.astype("float64"))
    exact, rounded = call(vision, IMAGES), call("int8.onnx", IMAGES)
    error = np.abs(rounded - exact).mean() / np.abs(exact).mean()
    assert 0 < error < 0.1
    assert float(re.search(r"mean error ([\d.]+)%", said)[1]) == pytest.approx(
        100 * error, abs=0.02
    )
    assert "3 products in int8" in said
    model = onnx.load("int8.onnx")
    onnx.checker.check_model(model)
    assert {w.data_type for w in model.graph.initializer if len(w.dims) > 1} == {
        onnx.TensorProto.INT8
    }


def test_quantize_takes_sequences(text):
    assert "on the 3 calibration samples" in quantize(text, **WORDS)
    words, lod = WORDS["words"], [WORDS["words.lod0"]]
    np.testing.assert_allclose(call("int8.onnx", words, lod), call(text, words, lod), atol=0.1)
    with pytest.raises(RangeError, match=r"`words` holds 4 to 10[\s\S]*from 0 to 9"):
        call("int8.onnx", words + 4, lod)
    with pytest.raises(LoDError, match="needs 1 levels of LoD in `words`"):
        call("int8.onnx", words)
    with pytest.raises(LoDError, match="add up to 2"):
        call("int8.onnx", words, [[0, 2]])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"image": np.zeros((2, 3, 12, 12), "float32")}, "feed `image` as [1, 3, 8, 8]"),
        ({"image": IMAGES.transpose(0, 2, 3, 1)}, "transpose(0, 3, 1, 2)"),
        ({"images": IMAGES}, "rename `images` to `image`"),
        ({"image": IMAGES[:0]}, "at least one"),
        ({"image": IMAGES * np.nan}, "NaN"),
        ({"image": np.array(["cat.png"])}, "not numbers"),
    ],
)
def test_bad_calibration_data_is_refused_and_nothing_is_written(vision, tmp_path, arrays, message):
    assert message in quantize(vision, fails=True, **arrays)
    assert not (tmp_path / "int8.onnx").exists()


def test_an_onnx_model_explains_its_failures(vision, tmp_path):
    quantize(vision, arr_0=IMAGES)
    assert "is an input" in quantize("int8.onnx", fails=True, image=IMAGES)
    with pytest.raises(ShapeError, match="put the channels before"):
        call("int8.onnx", IMAGES.transpose(0, 2, 3, 1))
    with pytest.raises(KernelError, match=r"`image` was calibrated as \[1, 3, 8, 8\]") as caught:
        call("int8.onnx", np.zeros((1, 3, 12, 12), "float32"))
    assert "onnxruntime" not in str(caught.value).lower()
    with pytest.raises(UnsupportedError, match="has no Program"):
        core.create_paddle_predictor(core.AnalysisConfig("int8.onnx")).program()
    (tmp_path / "cut.onnx").write_bytes((tmp_path / "int8.onnx").read_bytes()[:200])
    with pytest.raises(FileError, match="not an ONNX model that can run"):
        call("cut.onnx", IMAGES)


def test_predict_prints_and_saves_the_results(text):
    for name, array in WORDS.items():
        np.save(f"{name}.npy", array)
    words, offsets = "--input=words=words.npy", "--input=words.lod0=words.lod0.npy"
    assert "float32 [3, 4]" in refluid("predict", text, words, offsets, "-o", "out.npz")
    with np.load("out.npz") as saved:
        np.testing.assert_array_equal(*saved.values(), call(text, WORDS["words"], [[0, 3, 4, 7]]))
    assert "also give `words.lod0`" in refluid("predict", text, words, fails=True)
    assert "the model takes `words`: int64" in refluid("predict", text, fails=True)
    assert "NAME=FILE.npy" in refluid("predict", text, "--input", "words.npy", fails=True)
    assert "not an .npy file" in refluid("predict", text, "--input", "words=out.npz", fails=True)


@pytest.mark.parametrize("engine", ["auto", "executor"])
def test_bench_gives_rising_percentiles(vision, engine):
    said = refluid("bench", vision, "--seconds", "0.02", "--engine", engine, "--threads", "1")
    assert "`image`: float32 [1, 3, 8, 8], generated" in said
    assert f"engine: {engine.replace('auto', 'onnxruntime')}" in said
    times = [float(ms) for ms in re.findall(r"^(?:min|p\d\d|max) +([\d.]+) ms", said, re.M)]
    assert len(times) == 5
    assert times == sorted(times)
