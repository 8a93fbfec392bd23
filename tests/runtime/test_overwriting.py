"""Variables that a program writes more than once. The numbers are Paddle 1.8.5's."""

import numpy as np
import pytest

from refluid import fluid
from refluid.passes.separate import separate_values

layers = fluid.layers


def weight(value, name="w", shape=(1,)):
    start = fluid.initializer.Constant(value)
    return layers.create_parameter(list(shape), "float32", name, default_initializer=start)


def frozen(x):
    x.stop_gradient = True
    return x


def trained(exe, loss, **feed):
    fluid.optimizer.SGD(1.0).minimize(layers.mean(loss))
    exe.run(fluid.default_startup_program())
    return exe.run(feed=feed, fetch_list=["w"])[0].ravel().tolist()


# The loss, given a weight of 2, and the weight after a step.
ASSIGNED = {
    "before its use": (lambda w: layers.square(layers.assign(frozen(w * 3), w)), 6 - 12),
    "after its use": (lambda w: [w * 5, layers.assign(frozen(w * 3), w)][0], 6 - 5),
    "between two uses": (lambda w: w * 5 + layers.assign(frozen(w * 3), w) * 7, 6 - 12),
    "clipped": (lambda w: layers.square(layers.assign(layers.clip(w, -0.5, 0.5), w)), -0.5),
    "from itself": (lambda w: layers.square(layers.assign(w * 3, w)), 6 - 48),
    "from another": (lambda w: layers.square(layers.assign(weight(3, "v") * 2, w)), 6 - 12),
}


@pytest.mark.parametrize("when", ASSIGNED)
def test_a_weight_that_is_assigned_to_still_trains(exe, when):
    loss, after = ASSIGNED[when]
    assert trained(exe, loss(weight(2))) == [after]


def test_reshape_in_place_changes_its_input_for_what_follows(exe):
    scores = weight(1, shape=[6]) * layers.assign(np.float32([1, 2, 4, 3, 5, 6]))
    before = layers.reduce_max(scores, -1)
    assert layers.reshape(scores, [3, 2], inplace=True) is scores and scores.shape == (3, 2)
    after = trained(exe, before + layers.reduce_sum(layers.reduce_max(scores, -1)))
    assert after == [1, 1 - 2, 1 - 4, 1, 1, 1 - 12]


@pytest.mark.parametrize("declare", [fluid.data, lambda name, shape: layers.data(name, shape[1:])])
def test_an_input_that_is_reshaped_in_place_is_fed_as_it_was_declared(exe, declare):
    x = declare("x", [-1, 6])
    layers.reshape(x, [-1, 2, 3], inplace=True)
    assert exe.run(feed={"x": np.ones((2, 6))}, fetch_list=[x * 2])[0].shape == (2, 2, 3)


def test_reshape_is_not_in_place_in_imperative_mode(fluid_mode):
    x = fluid.dygraph.to_variable(np.ones(2, "float32"))
    assert (layers.reshape(x, [2, 1], inplace=True).shape, x.shape) == ([2, 1], [2])


def test_each_value_of_a_reused_name_gets_its_own_name_and_shape():
    x = fluid.data("x", [12]) * 2
    for shape in ([2, 6], [3, 4]):
        layers.reshape(x, shape, inplace=True)
    block = x.block
    assert separate_values(block, ["x"]) == 2
    results = [block.var(op.output("Out")[0]) for op in block.ops]
    assert [v.shape for v in results] == [(12,), (2, 6), (3, 4)] and results[-1] is x


def test_any_variable_on_the_way_to_the_loss_has_a_gradient(exe):
    constant = layers.fill_constant([1], "float32", 3)
    constant.stop_gradient = False
    doubled = constant + constant
    fluid.backward.append_backward(layers.mean(doubled * doubled))
    assert exe.run(fetch_list=[constant.grad_name, doubled.grad_name]) == [24, 12]


def test_an_input_that_a_loop_overwrites_has_a_gradient(exe):
    x, turns = fluid.data("x", [1]), layers.zeros([1], "int64")
    x.stop_gradient = False
    layers.while_loop(lambda n, _: n < 2, lambda n, y: [n + 1, y * 3], [turns, x])
    fluid.backward.append_backward(layers.mean(x))
    assert exe.run(feed={"x": np.float32([1])}, fetch_list=["x@GRAD"]) == [9]
