"""What a rewrite must not lose, and what happens when a pass fails."""

import numpy as np
import pytest

from refluid import fluid, plain
from refluid.errors import ProgramError
from refluid.passes import optimize_for_run, pipeline
from refluid.passes.inference import PASSES, freeze, optimize_for_inference
from refluid.runtime.selection import select

layers = fluid.layers
ONES = fluid.initializer.Constant(1.0)


def planned(feeds, result, **options):
    program = select(fluid.default_main_program(), feeds, [result.name])
    return program, optimize_for_run(program, feeds, [result.name], **options)


def types(block):
    return [op.type for op in block.ops]


def test_the_gradient_at_a_classifiers_probabilities(exe):
    probabilities = layers.fc(fluid.data("x", [None, 3]), 2, param_attr=ONES, act="softmax")
    label = fluid.data("label", [None, 1], "int64")
    fluid.backward.append_backward(layers.mean(layers.cross_entropy(probabilities, label)))
    exe.run(fluid.default_startup_program())
    feed = {"x": np.float32([[1, 2, 3]]), "label": np.int64([[0]])}
    np.testing.assert_allclose(
        exe.run(feed=feed, fetch_list=[probabilities.grad_name]), [[[-2, 0]]]
    )


@pytest.mark.parametrize(("row", "wanted"), [(0, 11), (1, 12), (-1, 13)])
def test_a_slice_of_a_sum_whose_one_row_stands_for_all(row, wanted, exe):
    many, one = fluid.data("many", [None, None]), fluid.data("one", [None, None])
    feed = {"many": np.float32([[1, 2, 3]]), "one": np.float32([[10]])}
    assert exe.run(feed=feed, fetch_list=[(many + one)[:, row]])[0].tolist() == [wanted]


def test_a_feed_of_another_rank_than_was_declared(exe):
    weight, bias = (
        layers.create_parameter(s, "float32", default_initializer=ONES) for s in ([2, 3], [3])
    )
    result = layers.elementwise_add(layers.matmul(layers.data("x", [2]), weight), bias)
    exe.run(fluid.default_startup_program())
    for shape in ([4, 2], [4, 1, 2], [4, 5, 2]):
        (got,) = exe.run(feed={"x": np.ones(shape, "float32")}, fetch_list=[result])
        np.testing.assert_array_equal(got, np.full([*shape[:-1], 3], 3, "float32"), strict=True)


def test_an_rnn_keeps_only_what_depends_on_its_state():
    x, context, rnn = (
        fluid.data("x", [5, None, 3]),
        fluid.data("context", [None, 4]),
        layers.StaticRNN(),
    )
    with rnn.step():
        step, state = rnn.step_input(x), rnn.memory(context)
        new = layers.tanh(layers.fc(state, 4) + layers.fc(step, 4) + layers.fc(context, 4))
        rnn.update_memory(state, new)
        rnn.step_output(new)
    program, _ = planned(["x", "context"], rnn())
    assert types(program.global_block()).count("fc") == 2
    assert [kind for kind in types(program.block(1)) if "memory" not in kind] == [
        "fc",
        "fused_pointwise",
    ]


def test_a_loop_that_never_turns_runs_none_of_its_body(exe):
    x, turns = fluid.data("x", [2]), fluid.data("turns", [1], "int64")
    index = fluid.data("index", [1], "int64")
    total = layers.while_loop(
        lambda turn, _: turn < turns,
        lambda turn, total: (turn + 1, total + layers.gather(x, index)),
        [layers.zeros([1], "int64"), layers.zeros([1], "float32")],
    )[1]
    assert planned(["x", "turns", "index"], total)[1]["loop_hoist_pass"]
    for count, place, wanted in ((3, 1, 6), (0, 9, 0)):
        feed = {"x": np.float32([1, 2]), "turns": np.int64([count]), "index": np.int64([place])}
        assert exe.run(feed=feed, fetch_list=[total])[0].tolist() == [wanted]


def test_effects_survive_a_predictors_passes():
    x = fluid.data("x", [None, 2])
    layers.Assert(layers.fill_constant([1], "bool", True))
    layers.Print(layers.scale(x))
    fetches = [layers.tanh(x).name]
    model = freeze(
        select(fluid.default_main_program(), ["x"], fetches), ["x"], fetches, fluid.Scope()
    )
    optimize_for_inference(model, PASSES)
    assert types(model.program.global_block()) == ["assert", "print", "tanh"]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda program, _: 1 / 0, "ZeroDivisionError"),
        (lambda p, _: bool(p.block(0).ops.pop(0)), "must be fed"),
    ],
)
def test_a_broken_pass_is_named_and_plain_mode_gets_around_it(fault, words, exe, monkeypatch):
    monkeypatch.setattr(pipeline.loops, "hoist_out_of_loops", fault)
    result, feed = layers.mean(layers.relu(fluid.data("x", [1]))), {"x": np.float32([2])}
    with pytest.raises(ProgramError, match=f"(?s)loop_hoist_pass.*{words}.*--plain"):
        exe.run(feed=feed, fetch_list=[result])
    with plain():
        assert exe.run(feed=feed, fetch_list=[result])[0].tolist() == [2]


def test_a_cached_plan_respects_plain_mode(exe, monkeypatch, capsys):
    monkeypatch.setenv("REFLUID_DEBUG_PASSES", "1")
    result, feed = layers.fc(fluid.data("x", [1, 2]), 1), {"x": np.float32([[1, 2]])}
    exe.run(fluid.default_startup_program())
    with plain():
        exe.run(feed=feed, fetch_list=[result])
    assert not capsys.readouterr().err
    exe.run(feed=feed, fetch_list=[result])
    assert "fc_fuse_pass" in capsys.readouterr().err
