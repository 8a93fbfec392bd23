"""State dicts and `paddle.load`, given other things than they were made for."""

import io

import numpy as np
import paddle
import pytest

from refluid import fluid
from refluid.errors import ArgumentError, FileError, RefluidWarning, ShapeError
from refluid.io.describing import as_text, describe

VALUES = np.float32([[1.5, -2], [0.25, 3]])


def test_fluid_refuses_a_state_dict_that_lacks_a_weight(fluid_mode):
    layer, state = fluid.dygraph.Linear(2, 2), {"weight": VALUES}
    with pytest.raises(FileError, match=r"(?s)lacks `bias`.*state_dict\(\), \*\*state"):
        layer.set_dict(state)
    assert (layer.weight.numpy() != VALUES).all()
    layer.set_dict({**layer.state_dict(), **state})
    np.testing.assert_equal(layer.weight.numpy(), VALUES)


def test_paddle_2_skips_what_is_missing_unless_that_is_all(paddle2_mode):
    net = paddle.nn.Sequential(paddle.nn.Linear(2, 2))
    with pytest.warns(RefluidWarning, match="0.bias"):
        net.set_state_dict({"0.weight": VALUES})
    with pytest.raises(ShapeError, match="does not fit"):
        net.set_state_dict({"0.weight": VALUES[:1]})
    for wrong, words in [
        ({}, "empty"),
        ({"model": net.state_dict()}, r"state\['model'\]"),
        ({"module.0.weight": VALUES}, "remove 'module.'"),
        (net[0].state_dict(), "sub-layer `0`"),
        ({"linear_0.w_0_moment1_0": VALUES}, "optimizer's state"),
    ]:
        with pytest.raises(FileError, match=words):
            net.set_state_dict(wrong)
    for wrong, words in [
        ("epoch6.pdparams", r"paddle\.load"),
        (({}, None), "first item"),
        (net, "its state_dict"),
        (net.state_dict, "call it"),
        ({"0.weight": "text"}, "str for `0.weight`"),
    ]:
        with pytest.raises(ArgumentError, match=words):
            net.set_state_dict(wrong)


def test_bfloat16_travels_as_its_bits(paddle2_mode, tmp_path):
    paddle.save({"weight": paddle.to_tensor(VALUES, "bfloat16")}, tmp_path / "half")
    bits = paddle.load(tmp_path / "half", return_numpy=True)
    assert bits["weight"].tolist() == (VALUES.view("uint32") >> 16).tolist()
    assert paddle.load(tmp_path / "half")["weight"].dtype.label == "bfloat16"
    layer = paddle.nn.Linear(2, 2, bias_attr=False)
    layer.set_state_dict(bits)
    np.testing.assert_equal(layer.weight.numpy(), VALUES)


def test_a_buffer_gives_its_objects_in_turn(paddle2_mode, tmp_path):
    tensor, buffer = paddle.to_tensor(VALUES), io.BytesIO()
    paddle.save({"w": tensor}, buffer)
    paddle.save(tensor * 2, buffer, use_binary_format=True)
    with pytest.raises(ArgumentError):
        paddle.save([tensor, print], buffer)
    paddle.save(tensor * 3, buffer, protocol=2)
    with pytest.raises(FileError, match=r"seek\(0\)"):
        paddle.load(buffer)
    buffer.seek(0)
    found = [paddle.load(buffer)["w"], paddle.load(buffer), paddle.load(buffer)]
    np.testing.assert_equal([t.numpy() for t in found], [VALUES, VALUES * 2, VALUES * 3])
    paddle.save(tensor, tmp_path / "w", use_binary_format=True)
    np.testing.assert_equal(paddle.load(tmp_path / "w").numpy(), VALUES)


def test_shared_lists_stay_shared(paddle2_mode, tmp_path):
    nested = [1]
    for _ in range(20):
        nested = [nested, nested]
    paddle.save(nested, tmp_path / "nested")
    first, second = paddle.load(tmp_path / "nested")
    assert first is second and (tmp_path / "nested").stat().st_size < 1000


def test_an_optimizers_state_is_described_as_such(paddle2_mode, tmp_path):
    layer = paddle.nn.Linear(2, 1)
    adam = paddle.optimizer.Adam(0.1, parameters=layer.parameters())
    layer(paddle.ones([1, 2])).backward()
    adam.step()
    paddle.save(adam.state_dict(), tmp_path / "adam.pdopt")
    about, _ = describe(tmp_path / "adam.pdopt")
    assert "an optimizer's state" in as_text(about)
    exec("\n".join(about.load_with), {"optimizer": adam})
    with pytest.raises(FileError, match=r"only .*adam.pdopt"):
        fluid.load_program_state(tmp_path / "adam")
