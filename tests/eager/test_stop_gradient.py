"""`stop_gradient` counts as it stands when `backward` runs. The numbers are Paddle 1.8.5's."""

import numpy as np
import pytest

from refluid import fluid

pytestmark = pytest.mark.usefixtures("fluid_mode")
layers = fluid.layers


def leaf(*values):
    x = fluid.dygraph.to_variable(np.float32([values]))
    x.stop_gradient = False
    return x


@pytest.mark.parametrize(("settings", "gradient"), [([True], 1), ([True, False], 7)])
def test_a_result_can_be_stopped_after_its_use_and_let_go_again(settings, gradient):
    x = leaf(1)
    inner = x * 2
    loss = inner * 3 + x
    for stop in settings:
        inner.stop_gradient = stop
    del inner
    loss.backward()
    assert x.gradient() == gradient


def test_stopping_one_part_of_a_split_leaves_the_other():
    x = leaf(1, 1)
    first, second = layers.split(x, 2, 1)
    loss = first * 2 + second * 3
    first.stop_gradient = True
    loss.backward()
    assert x.gradient().tolist() == [[0, 3]]


def test_stopping_one_result_of_an_operator_leaves_the_others():
    gradients = []
    for stops in (False, True):
        x, weight = leaf(1, 2, 3), fluid.initializer.Constant(0.5)
        hidden, reset_hidden, gates = fluid.dygraph.GRUUnit(3, weight)(x, leaf(1))
        reset_hidden.stop_gradient = gates.stop_gradient = stops
        hidden.backward()
        gradients.append(x.gradient())
    assert gradients[0].all()
    np.testing.assert_array_equal(*gradients)


def test_a_long_history_survives_the_sweep_of_its_dropped_results(monkeypatch):
    monkeypatch.setattr("refluid.eager.gradients._SWEEP_EVERY", 2)
    y = x = leaf(1)
    for _ in range(5):
        y = y * 2
    y.backward()
    assert x.gradient() == 32


def test_stopping_a_target_keeps_its_weights_from_a_second_share():
    layer = fluid.dygraph.Linear(1, 1, fluid.initializer.Constant(1.0), bias_attr=False)
    target = layers.tanh(layer(leaf(0))) + 2
    loss = layers.square(layer(leaf(1)) - target)
    target.stop_gradient = True
    loss.backward()
    assert layer.weight.gradient() == -2
