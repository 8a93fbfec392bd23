"""What no recording of Paddle can hold: printing, sampling, users' subclasses, and misuse."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from refluid import errors, fluid

L = fluid.layers
contrib = fluid.contrib.layers


def number(value, dtype="int64"):
    return L.fill_constant([1], dtype, value)


def constant(values, dtype="float32"):
    return L.assign(np.array(values, dtype))


def values(exe, *variables):
    exe.run(fluid.default_startup_program())
    return exe.run(fetch_list=list(variables))


def weights(unit):
    return [np.array(fluid.global_scope().find_var(p.name).get_tensor()) for p in unit.parameters()]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


class RunningSum(L.RNNCell):
    state_shape = (1,)

    def call(self, inputs, states):
        return states + inputs, states + inputs


def test_birnn_runs_each_way_over_the_real_steps(exe):
    x = constant([[[1], [2], [4]], [[8], [16], [99]]])
    lengths = constant([3, 2], "int64")
    outputs, last = L.birnn(RunningSum(), RunningSum(), x, sequence_length=lengths)
    outputs, ahead, behind = values(exe, outputs, *last)
    assert outputs[0].tolist() == [[1, 7], [3, 6], [7, 4]]
    assert outputs[1, :2].tolist() == [[8, 24], [24, 16]]
    assert ahead.tolist() == behind.tolist() == [[7], [24]]


def test_rnn_takes_a_flat_list_of_first_states(exe):
    """Paddle 1.8.5 never returns from this call."""
    x, (hidden, cell) = np.random.randn(2, 1, 3), np.random.randn(2, 2, 4)
    lstm = L.LSTMCell(4, forget_bias=0.5)
    _, last = L.rnn(lstm, constant(x), [constant(hidden), constant(cell)])
    found = values(exe, *last)
    w, b = weights(lstm.lstm_unit)
    admit, candidate, forget, show = np.split(np.hstack([x[:, 0], hidden]) @ w + b, 4, 1)
    cell = cell * sigmoid(forget + 0.5) + sigmoid(admit) * np.tanh(candidate)
    assert_allclose(found, [np.tanh(cell) * sigmoid(show), cell], atol=1e-5)


def test_units_keep_their_weights_from_call_to_call(exe):
    x, start = constant(np.random.randn(2, 3)), constant(np.random.randn(2, 4))
    gru, lstm = contrib.BasicGRUUnit("gru", 4), contrib.BasicLSTMUnit("lstm", 4)
    found = values(exe, *(v for _ in "12" for v in (gru(x, start), *lstm(x, start, start))))
    assert_array_equal(found[:3], found[3:])
    assert len(fluid.default_main_program().all_parameters()) == 6


def test_a_users_decoder_runs_until_every_row_has_finished(exe):
    class Countdown(L.Decoder):
        def initialize(self, inits):
            return inits, inits * 0, inits <= 0

        def step(self, time, inputs, states):
            return inputs, states + inputs, inputs - 1, inputs <= 1

    found = L.dynamic_decode(
        Countdown(), constant([3, 1]), None, True, impute_finished=True, return_length=True
    )
    outputs, sums, lengths = values(exe, *found)
    assert outputs.tolist() == [[3, 1], [2, 0], [1, -1]]
    assert sums.tolist() == [6, 1]
    assert lengths.tolist() == [3, 1]


def test_a_users_helper_chooses_the_next_input(exe):
    class Doubling(L.DecodeHelper):
        def initialize(self):
            return constant([[1]]), constant([0]) > 0

        def next_inputs(self, time, outputs, states, sample_ids):
            return time >= 2, outputs * 2, states

    outputs, _ = L.dynamic_decode(L.BasicDecoder(RunningSum(), Doubling()), constant([[0]]))
    assert values(exe, outputs.cell_outputs)[0].ravel().tolist() == [1, 3, 9]


@pytest.mark.parametrize(("temperature", "share"), [(None, 0.8), (2.0, 2 / 3)])
def test_sampled_tokens_follow_the_softmax(temperature, share, exe):
    helper = L.SampleEmbeddingHelper(None, L.zeros([4000], "int64"), 9, temperature)
    (tokens,) = values(exe, helper.sample(None, constant(np.log([[1, 4]] * 4000)), None))
    assert tokens.dtype == "int64"
    assert abs(tokens.mean() - share) < 0.03


def test_a_conditional_block_runs_unless_its_input_is_empty(exe):
    x, out = fluid.data("x", [None]), number(0)
    with L.control_flow.ConditionalBlock([x]).block():
        L.increment(out)
    ran = [exe.run(feed={"x": np.ones(n, "float32")}, fetch_list=[out])[0] for n in (0, 2)]
    assert ran == [0, 1]


def test_the_inference_forms_of_branches_run_alike(exe):
    x = constant([[-1], [2]])
    choice = L.IfElse(x > 0)
    for block, factor in ((choice.true_block, 10), (choice.false_block, 100)):
        with block():
            choice.output(choice.input(x) * factor)
    (out,) = choice()
    forms = {
        "conditional_block": "conditional_block_infer",
        "merge_lod_tensor": "merge_lod_tensor_infer",
    }
    for op in fluid.default_main_program().global_block().ops:
        op.type = forms.get(op.type, op.type)
    assert values(exe, out)[0].tolist() == [[-100], [20]]


def test_print_shows_values_and_gradients_for_the_first_runs(exe, capsys):
    x = fluid.data("x", [3])
    x.stop_gradient = False
    (gradient,) = fluid.gradients(L.Print(x, first_n=1, message="seen", summarize=2) * 5, x)
    for _ in range(2):
        exe.run(feed={"x": np.array([1.5, 2, 3], "float32")}, fetch_list=[gradient])
    lines = capsys.readouterr().out.splitlines()
    assert [line for line in lines if "data" in line] == ["  - data: [1.5 2]", "  - data: [5 5]"]
    assert {"Variable: x", "Variable: x@GRAD", "  - message: seen"} < set(lines)


def test_assert_shows_its_data_when_it_fails(exe):
    x = fluid.data("x", [1])
    L.Assert(x > 0, [x])
    assert x.block.ops[-1].type == "assert"
    exe.run(feed={"x": np.ones(1, "float32")})
    with pytest.raises(ValueError, match=r"(?s)is false.*`x` is \[-1\]"):
        exe.run(feed={"x": -np.ones(1, "float32")})


def test_a_py_func_raises_the_users_own_exception(exe):
    L.py_func(lambda x: {}["absent"], number(1), None)
    with pytest.raises(KeyError, match="absent"):
        exe.run()


def endless_loop():
    count = number(0)
    with L.While(number(0) < 1).block():
        L.increment(count)
    return count


def result_left_inside_a_loop():
    i = number(0)
    running = i < 2
    with L.While(running).block():
        inner = L.increment(i) * 2
        L.less_than(i, number(2), cond=running)
    return inner + 1


def memory_never_updated():
    rnn = L.StaticRNN()
    with rnn.step():
        rnn.output(rnn.step_input(L.ones([2, 3], "float32")) + rnn.memory(L.ones([3], "float32")))


def memory_before_input():
    rnn = L.DynamicRNN()
    with rnn.block():
        rnn.memory(shape=[2])


def steps_of_a_plain_tensor():
    rnn = L.DynamicRNN()
    with rnn.block():
        rnn.output(rnn.step_input(L.ones([2, 3], "float32")))
    return rnn()


def steps_that_differ():
    rnn = L.StaticRNN()
    with rnn.step():
        rnn.step_input(L.ones([2, 3], "float32"))
        rnn.step_input(L.ones([4, 3], "float32"))


def too_few_results():
    block = fluid.default_main_program().global_block()
    outs = [block.create_var(name=name, dtype="int64", shape=[1]) for name in "ab"]
    return L.py_func(lambda x: x, number(1), outs)[0]


def yes():
    return number(0) < 1


MISUSES = {
    "would never end": endless_loop,
    "inside|block": result_left_inside_a_loop,
    "never given its next value": memory_never_updated,
    "call rnn.step_input first": memory_before_input,
    "LoD": steps_of_a_plain_tensor,
    "has 4 steps, but an earlier input has 2": steps_that_differ,
    "needs 2 results": too_few_results,
    "outside its block": lambda: L.DynamicRNN().step_input(number(1)),
    "only after its block": lambda: L.StaticRNN()(),
    "no outputs yet": lambda: L.IfElse(yes())(),
    "must be bool": lambda: L.While(number(1)),
    "must be a Variable": lambda: L.While(True),
    "must be one value": lambda: L.cond(L.ones([2], "float32") > 0, yes, yes),
    "and not its result": lambda: L.cond(yes(), number(1), number(2)),
    "both branches must have the same structure": lambda: L.cond(yes(), yes, lambda: [yes()] * 2),
    "loop_vars and what the body": lambda: L.while_loop(
        lambda i: i < 1, lambda i: [i, i], [number(0)]
    ),
    "before any case": lambda: L.Switch().default(),
    "different integers": lambda: L.switch_case(number(0), [(1, yes), (1, yes)]),
    "needs a tensor array": lambda: L.array_read(number(1), number(0)),
    "nothing was written there": lambda: L.array_read(L.array_write(yes(), number(0)), number(1)),
}


@pytest.mark.parametrize("words", MISUSES)
def test_misuse_is_explained(words, exe):
    with pytest.raises(errors.RefluidError, match=words):
        exe.run(fetch_list=[MISUSES[words]()])
