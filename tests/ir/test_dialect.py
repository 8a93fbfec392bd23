import numpy as np
import paddle
import pytest
from paddle import fluid

from refluid.ir.dialect import FLUID, PADDLE_2, current_dialect


@pytest.mark.parametrize(("api", "dialect"), [("1", FLUID), ("2", PADDLE_2)])
def test_the_environment_chooses_the_first_dialect(api, dialect, monkeypatch):
    monkeypatch.setenv("REFLUID_API", api)
    monkeypatch.setattr("refluid.ir.dialect._current", None)
    assert current_dialect() is dialect


def test_fluids_own_switches_of_the_mode_leave_the_dialect(fluid_mode):
    fluid.disable_dygraph()
    fluid.enable_dygraph()
    assert current_dialect() is FLUID


def test_a_script_that_calls_enable_static_divides_integers_exactly(exe):
    paddle.enable_static()
    share = paddle.static.data("correct", [1], "int64") / 4
    assert exe.run(feed={"correct": np.array([3])}, fetch_list=[share])[0].tolist() == [0.75]


def test_a_script_stays_paddle_2s_inside_fluids_guard():
    paddle.enable_static()
    with fluid.dygraph.guard():
        x = paddle.to_tensor([1.0], stop_gradient=False)
        for _ in range(2):
            (3 * x).backward()
        assert x.grad.tolist() == [6] and (paddle.to_tensor([3]) / 4).tolist() == [0.75]
