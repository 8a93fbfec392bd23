import os
from unittest import mock

import numpy as np
import paddle
import pytest
from paddle import fluid
from paddle.fluid.layer_helper import LayerHelper

from refluid.errors import UnsupportedError


def test_a_librarys_own_layer(exe):
    def project(input, size, act=None, param_attr=None, bias_attr=None):
        helper = LayerHelper("project", **locals())
        w = helper.create_parameter(helper.param_attr, [input.shape[1], size], helper.input_dtype())
        out = helper.create_variable_for_type_inference(input.dtype)
        helper.append_op(type="mul", inputs={"X": input, "Y": w}, outputs={"Out": out})
        return helper.append_activation(helper.append_bias_op(out))

    constant = fluid.initializer.Constant
    y = project(fluid.data("x", [None, 2]), 1, "relu", constant(2), constant(1))
    names = [p.name for p in fluid.default_main_program().all_parameters()]
    assert (names, y.name, y.shape) == (
        ["project_0.w_0", "project_0.b_0"],
        "project_0.tmp_2",
        (-1, 1),
    )
    exe.run(fluid.default_startup_program())
    assert exe.run(feed={"x": np.float32([[1, 2], [-3, 1]])}, fetch_list=[y])[0].tolist() == [
        [7],
        [0],
    ]


def test_private_methods_that_scripts_call(exe):
    program = fluid.default_main_program()
    x = fluid.data("x", [None, 2])
    y = fluid.layers.scale(x, 2.0)
    with program._lr_schedule_guard():
        fluid.layers.scale(y, 3.0)
    with program._optimized_guard([x, y]), fluid.name_scope("decay"), fluid.device_guard("cpu"):
        fluid.layers.scale(y, 4.0)
    assert [op.attr("op_role") for op in program.global_block().ops] == [0, 16, 2]
    y.desc.set_shape([3, 2])
    assert fluid.framework._get_var(y.name).shape == (3, 2)
    program.global_block()._rename_var("x", "image")
    pruned = fluid.Program.parse_from_string(program._prune(y).desc.serialize_to_string())
    assert pruned.desc.block(0).op_size() == 1
    assert exe.run(pruned, {"image": np.float32([[1, 2]])}, [y.name])[0].tolist() == [[2, 4]]


def test_flags_and_versions():
    with mock.patch.dict(os.environ):
        fluid.set_flags({"FLAGS_check_nan_inf": True})
        assert fluid.get_flags("FLAGS_check_nan_inf") == {"FLAGS_check_nan_inf": True}
        assert fluid.core.globals()["FLAGS_check_nan_inf"] is True
    fluid.require_version("1.5", "1.6.3")
    with pytest.raises(UnsupportedError, match=r"Paddle 3\.0"):
        fluid.require_version("3.0")


def test_memory_usage():
    fluid.layers.scale(fluid.data("x", [None, 256]), 2.0)
    usage = fluid.contrib.memory_usage(fluid.default_main_program(), 10)
    assert usage == (pytest.approx(10.5), pytest.approx(11), "KB")


def test_random_sequences():
    tensor = fluid.create_random_int_lodtensor([[20, 30]], [2], fluid.CPUPlace(), 3, 4)
    assert (tensor.shape(), tensor.lod(), set(np.ravel(tensor))) == ([50, 2], [[0, 20, 50]], {3, 4})


def test_small_helpers(tmp_path, capsys):
    assert paddle.compat.to_text([b"a", "b"]) == ["a", "b"] and paddle.compat.round(-2.5) == -3
    assert fluid.layers.utils.convert_to_list(3, 2, "stride") == [3, 3]
    fluid.install_check.run_check()
    assert "trains on" in capsys.readouterr().out
    plot = paddle.utils.plot.Ploter("train", "test")
    plot.append("train", 1, np.float32([0.5]))
    plot.plot(str(tmp_path / "cost.png"))
    assert (tmp_path / "cost.png").read_bytes().startswith(b"\x89PNG")


def test_telling_a_programs_variables_apart(exe):
    program, io = fluid.default_main_program(), fluid.io
    y = fluid.layers.fc(fluid.data("x", [None, 2]), 1, bias_attr=False)
    forward = program.clone(for_test=True)
    fluid.optimizer.Momentum(0.1, 0.9).minimize(fluid.layers.mean(y))
    exe.run(fluid.default_startup_program())
    (weight,) = io.get_program_parameter(program)
    velocity = program.global_block().var("fc_0.w_0_velocity_0")
    tests = io.is_parameter, io.is_persistable, io.is_belong_to_optimizer
    assert [[test(v) for test in tests] for v in (weight, velocity, y)] == [
        [True, True, False],
        [False, True, True],
        [False, False, False],
    ]
    assert io.get_parameter_value_by_name(weight.name, exe).shape == (2, 1)
    io.prepend_feed_ops(forward, ["x"])
    io.append_fetch_ops(forward, [y.name])
    assert [op.type for op in forward.global_block().ops] == ["feed", "mul", "fetch"]
