"""Gradients through loops and branches, against finite differences: Fluid's are often wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from refluid import fluid

L = fluid.layers


def number(value, dtype="int64"):
    return L.fill_constant([1], dtype, value)


def overwritten_in_a_while(x):
    i, power = number(0), L.assign(x)
    running = i < 2
    with L.While(running).block():
        L.assign(power * x, power)
        L.less_than(L.increment(i), number(2), cond=running)
    return power


def nested_loops(x):
    def outer(i, total):
        inner = L.while_loop(
            lambda j, _: j < i, lambda j, t: [j + 1, L.tanh(t) * x], [number(0), total + 0]
        )
        return i + 1, inner[1] + x

    return L.while_loop(lambda i, _: i < 3, outer, [number(0), x + 0])[1]


def swapped_each_turn(x):
    _, a, b = L.while_loop(
        lambda i, *_: i < 3, lambda i, a, b: [i + 1, b, a * b], [number(0), x + 0, L.sin(x)]
    )
    return a - b


def branch_in_a_loop(x):
    def body(i, y):
        return i + 1, L.cond(i % 2 == 0, lambda: y * x, lambda: L.sin(y))

    return L.while_loop(lambda i, _: i < 4, body, [number(0), x + 0])[1]


def loop_that_never_runs(x):
    return L.while_loop(lambda i, _: i < 0, lambda i, y: [i + 1, y * x], [number(0), x * x])[1]


def item_written_twice(x):
    array = L.array_write(x * x, number(0))
    L.array_write(L.sin(L.array_read(array, number(0))), number(0), array)
    return L.array_read(array, number(0))


def switched(x):
    out = L.zeros([6, 2], "float64")
    out.stop_gradient = False
    with L.Switch() as switch:
        with switch.case(number(1) < 0):
            L.assign(x, out)
        with switch.default():
            L.assign(x * x, out)
    return out * x


def row_by_row(x):
    choice = L.IfElse(L.assign(np.array([[1], [0], [0], [1], [1], [0]], "int32")) > 0)
    with choice.true_block():
        choice.output(L.square(choice.input(x)))
    with choice.false_block():
        choice.output(L.sin(choice.input(x)))
    return choice()[0]


def _recur(sequences, step_of):
    rnn = L.DynamicRNN()
    with rnn.block():
        step = step_of(rnn.step_input(sequences))
        memory = rnn.memory(shape=[2], value=0.5, dtype="float64")
        hidden = L.tanh(step * memory + step)
        rnn.update_memory(memory, hidden)
        rnn.output(hidden)
    return rnn()


def nested_dynamic_rnn(x):
    return _recur(x, lambda sentence: L.sequence_last_step(_recur(sentence, L.sin)))


def differentiated_again(x):
    return fluid.gradients(overwritten_in_a_while(x), x)[0]


@pytest.mark.parametrize(
    "build",
    [
        overwritten_in_a_while,
        nested_loops,
        swapped_each_turn,
        branch_in_a_loop,
        loop_that_never_runs,
        item_written_twice,
        switched,
        row_by_row,
        nested_dynamic_rnn,
        differentiated_again,
    ],
)
def test_gradient_is_the_true_one(build, exe):
    lengths = [[2, 1], [1, 3, 2]] if build is nested_dynamic_rnn else []
    x = fluid.data("x", [None, 2], "float64", lod_level=len(lengths))
    x.stop_gradient = False
    loss = L.reduce_sum(L.cos(build(x)))
    (gradient,) = fluid.gradients(loss, x)

    def at(point):
        fed = fluid.create_lod_tensor(point, lengths, fluid.CPUPlace()) if lengths else point
        found = exe.run(feed={"x": fed}, fetch_list=[loss, gradient], return_numpy=False)
        return [np.array(tensor) for tensor in found]

    point, direction = np.random.randn(2, 6, 2)
    slope = (at(point + 1e-6 * direction)[0] - at(point - 1e-6 * direction)[0]) / 2e-6
    assert abs(slope) > 1e-3
    assert_allclose((at(point)[1] * direction).sum(), slope, 1e-5)


def test_the_slope_of_a_cube_at_two_is_twelve(exe):
    two = fluid.initializer.Constant(2)
    w = L.create_parameter([1], "float32", "w", default_initializer=two)
    fluid.optimizer.SGD(1.0).minimize(overwritten_in_a_while(w))
    exe.run(fluid.default_startup_program())
    assert exe.run(fetch_list=["w@GRAD", w]) == [12, -10]
