"""Sequence models on the lengths that break them, against the Executor."""

import numpy as np
import pytest
import torch

from export.running import on_onnx
from refluid import fluid
from refluid.errors import LoDError

L = fluid.layers


def stacked_lstm(words):
    hidden, cell = L.dynamic_lstm(L.fc(words, 16), 16)
    backwards, _ = L.dynamic_lstm(L.fc([hidden, cell], 16), 16, is_reverse=True)
    return [L.sequence_pool(backwards, kind) for kind in ("max", "last", "sqrt")]


def tagger(words):
    both = [L.dynamic_gru(L.fc(words, 12), 4, is_reverse=way) for way in (False, True)]
    L.create_parameter([7, 5], "float32", name="moves")
    return [L.crf_decoding(L.fc(L.concat(both, 1), 5), fluid.ParamAttr("moves"))]


def reader(words):
    return [L.ctc_greedy_decoder(L.sequence_conv(words, 3), blank=0)]


def attention(words):
    weights = L.sequence_softmax(L.fc(words, 1))
    summary = L.sequence_pool(L.elementwise_mul(words, weights, axis=0), "sum")
    return [L.sequence_expand(summary, words), L.sequence_reverse(words)]


@pytest.mark.parametrize("lengths", [[1], [0], [0, 0], [3, 0, 1, 6], [0, 2, 0]], ids=str)
@pytest.mark.parametrize("network", [stacked_lstm, tagger, reader, attention])
def test_sequence_model_matches_the_executor(network, lengths, exe):
    outputs = network(L.embedding(fluid.data("ids", [None, 1], "int64", lod_level=1), [9, 6]))
    exe.run(fluid.default_startup_program())
    ids = np.random.randint(9, size=(sum(lengths), 1), dtype="int64")
    feed = {"ids": fluid.create_lod_tensor(ids, [lengths], fluid.CPUPlace())}
    expected = exe.run(feed=feed, fetch_list=outputs, return_numpy=False)
    results = on_onnx(fluid.default_main_program(), feed, [y.name for y in outputs])
    for (values, lod), tensor in zip(results, expected, strict=True):
        torch.testing.assert_close(values, np.array(tensor), rtol=1e-4, atol=1e-5, equal_nan=True)
        assert lod == tensor.lod()


def test_a_lod_that_was_never_declared_becomes_an_input():
    pooled = L.sequence_pool(fluid.data("x", [None, 1]) * 2, "sum")
    rows = fluid.create_lod_tensor(np.ones((3, 1), "float32"), [[1, 2]], fluid.CPUPlace())
    ((values, _),) = on_onnx(fluid.default_main_program(), {"x": rows}, [pooled.name])
    assert values.tolist() == [[2], [4]]


@pytest.mark.parametrize("wrong", [-1, 9])
def test_an_id_outside_the_table_fails(wrong, exe):
    rows = fluid.embedding(fluid.data("ids", [None], "int64"), [9, 6])
    exe.run(fluid.default_startup_program())
    with pytest.raises(Exception, match="out of data bounds"):
        on_onnx(fluid.default_main_program(), {"ids": np.array([0, wrong])}, [rows.name])


def test_sequences_joined_to_plain_rows_are_no_sequences_in_onnx(exe, tmp_path):
    """Fluid's LoD would cover only the first rows, and a pool would silently drop the rest."""
    rows = fluid.layers.concat(
        [fluid.data("a", [None, 1], lod_level=1), fluid.data("b", [None, 1])]
    )
    fluid.io.save_inference_model(
        tmp_path, ["a", "b"], [fluid.layers.sequence_pool(rows, "sum")], exe
    )
    first = fluid.core.PaddleTensor(np.ones((3, 1), "float32"))
    first.lod = [[0, 1, 3]]
    with pytest.raises(LoDError):
        predictor = fluid.core.create_paddle_predictor(fluid.core.AnalysisConfig(str(tmp_path)))
        predictor.run([first, fluid.core.PaddleTensor(np.ones((2, 1), "float32"))])
