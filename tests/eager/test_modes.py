import os
import subprocess
import sys

import numpy as np
import paddle
import pytest
from paddle import fluid

from refluid.errors import ArgumentError, ProgramError, RefluidWarning


def test_a_guard_is_imperative_inside_only():
    with fluid.dygraph.guard(fluid.CPUPlace()):
        assert fluid.dygraph.enabled() and fluid.in_dygraph_mode() and paddle.in_dynamic_mode()
        doubled = fluid.dygraph.to_variable(np.ones(2, "float32")) * 2
    assert not fluid.dygraph.enabled()
    assert doubled.numpy().tolist() == [2, 2]
    assert not fluid.default_main_program().global_block().ops


@pytest.mark.parametrize(
    ("enter", "leave"),
    [
        (fluid.enable_dygraph, fluid.disable_dygraph),
        (fluid.enable_imperative, fluid.disable_imperative),
        (paddle.disable_static, paddle.enable_static),
    ],
)
def test_the_switches(enter, leave):
    enter()
    try:
        assert fluid.layers.ones([1], "int64").item() == 1
    finally:
        leave()
    assert not paddle.in_dynamic_mode()


def test_api_2_starts_imperative():
    code = "import refluid; refluid.install(); import paddle; print(paddle.ones([2]).sum().shape)"
    env = os.environ | {"REFLUID_API": "2"}
    assert subprocess.check_output([sys.executable, "-c", code], env=env).strip() == b"[1]"


@pytest.mark.parametrize(
    "call",
    [
        lambda: paddle.to_tensor([1.0]),
        lambda: fluid.dygraph.to_variable(np.ones(1)),
        lambda: paddle.nn.Linear(2, 2)(paddle.ones([1, 2])).numpy(),
        lambda: paddle.ones([1]).backward(),
    ],
)
def test_an_eager_call_in_static_mode_names_the_switch(call):
    with pytest.raises(ProgramError, match="--api 2"):
        call()


def test_a_programs_variable_in_imperative_mode_names_the_switch():
    x = fluid.data("x", [2])
    with fluid.dygraph.guard(), pytest.raises(ProgramError, match=r"(?s)`x`.*enable_static"):
        fluid.layers.relu(x)


def test_a_layer_builds_a_program_in_static_mode(exe):
    net = fluid.dygraph.Linear(2, 1, act="relu")
    y = net(fluid.data("x", [None, 2]))
    exe.run(fluid.default_startup_program())
    net.set_dict({"weight": np.array([[1.0], [2.0]]), "bias": np.array([0.5])})
    assert exe.run(feed={"x": np.ones((1, 2), "float32")}, fetch_list=[y])[0].item() == 3.5


def test_devices(fluid_mode, monkeypatch):
    assert paddle.set_device("cpu") == paddle.CPUPlace()
    assert paddle.get_device() == "cpu"
    monkeypatch.setenv("REFLUID_CPU", "1")
    paddle.set_device("gpu")
    assert paddle.get_device() == "gpu:0"
    assert repr(paddle.to_tensor(1).place) == "CUDAPlace(0)"
    with pytest.raises(ArgumentError, match="'gpu:N'"):
        paddle.set_device("tpu")


def test_a_layer_made_before_the_guard_is_named_with_its_line():
    early = fluid.dygraph.Linear(2, 1)
    with fluid.dygraph.guard():
        x = fluid.dygraph.to_variable(np.ones((1, 2), "float32"))
        with pytest.raises(ProgramError, match=r"(?s)early = .*make the layer .*guard"):
            early(x)
        assert fluid.dygraph.Linear(2, 1)(x).shape == [1, 1]


def test_a_tensor_used_after_its_guard_names_the_block():
    with fluid.dygraph.guard():
        x = fluid.dygraph.to_variable(np.ones(2, "float32"))
    for use in (fluid.layers.relu, lambda x: x + 1, lambda x: x[0]):
        with pytest.raises(ProgramError, match=r"(?s)of imperative mode.*guard.*inside that"):
            use(x)


def test_the_line_that_left_static_mode_on_is_named(paddle2_mode):
    paddle.enable_static()
    with pytest.raises(ProgramError, match=r"(?s)paddle.enable_static.*disable_static") as caught:
        paddle.to_tensor([1.0])
    assert "--api 2" not in str(caught.value)
    paddle.disable_static()
    assert paddle.to_tensor([1.0]).item() == 1


def test_numpy_is_told_that_a_variable_has_no_value():
    sections = fluid.data("sections", [3], "int64")
    with pytest.warns(RefluidWarning, match="`sections` has no value"):
        assert np.array(sections).item() is sections
    with pytest.raises(ProgramError, match=r"Executor\.run"):
        np.array(sections, "float32")
