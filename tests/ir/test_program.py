import numpy as np
import pytest

from refluid import fluid
from refluid.errors import ProgramError, ShapeError, UnsupportedError

layers = fluid.layers


def types(program):
    return [op.type for op in program.global_block().ops]


def test_names_are_counted_by_key_and_restart_under_a_guard():
    x = fluid.data("x", [None, 3])
    assert [layers.fc(x, 2).name for _ in range(2)] == ["fc_0.tmp_1", "fc_1.tmp_1"]
    with fluid.unique_name.guard():
        assert fluid.unique_name.generate("fc") == "fc_0"
    with fluid.unique_name.guard("a_"):
        assert fluid.unique_name.generate("fc") == "a_fc_0"
    assert fluid.unique_name.generate("fc") == "fc_2"


def test_a_test_clone_has_no_training_and_leaves_the_original_alone():
    hidden = layers.dropout(layers.fc(fluid.data("x", [None, 3]), 2), 0.5)
    fluid.optimizer.Adam(layers.exponential_decay(0.1, 1, 0.5)).minimize(layers.mean(hidden))
    main = fluid.default_main_program()
    test = main.clone(for_test=True)
    assert types(test) == ["mul", "elementwise_add", "dropout", "mean"]
    assert test.global_block().ops[2].attr("is_test")
    assert not next(op for op in main.global_block().ops if op.type == "dropout").attr("is_test")


def test_pruning_keeps_what_lies_between_feeds_and_targets():
    first = layers.relu(fluid.data("x", [None, 3]))
    second = layers.tanh(first)
    layers.mean(second)
    pruned = fluid.default_main_program().prune([second.name], [first.name])
    assert types(pruned) == ["tanh"]
    assert set(pruned.global_block().vars) == {first.name, second.name}


def test_printing_shows_variables_and_operators():
    layers.fc(fluid.data("x", [None, 3]), 2, bias_attr=False)
    text = str(fluid.default_main_program())
    assert "param fc_0.w_0: float32 [3, 2]" in text
    assert "Out=fc_0.tmp_0 <- mul(X=x, Y=fc_0.w_0" in text


def test_a_variable_of_another_program_is_named_with_its_line():
    stray = fluid.data("stray", [None, 3])
    with fluid.program_guard(fluid.Program()), pytest.raises(ProgramError) as caught:
        layers.relu(stray)
    assert 'fluid.data("stray"' in str(caught.value)
    assert "program_guard" in caught.value.fix


def test_a_clones_variable_is_accepted(exe):
    x = fluid.data("x", [None, 1])
    with fluid.program_guard(fluid.default_main_program().clone()):
        assert exe.run(feed={"x": [[-2.0]]}, fetch_list=[layers.abs(x)])[0] == 2


def test_a_shared_name_needs_a_shared_shape():
    x = fluid.data("x", [None, 3])
    layers.fc(x, 2, param_attr="w")
    with pytest.raises(ShapeError, match=r"`w` is wanted as float32 \[3, 4\]"):
        layers.fc(x, 4, param_attr="w")


@pytest.mark.parametrize(
    ("op_type", "attrs", "named"), [("rellu", {}, "`relu`"), ("relu", {"leak": 0.1}, "`leak`")]
)
def test_what_refluid_lacks_is_refused_by_name(op_type, attrs, named):
    block = fluid.default_main_program().global_block()
    with pytest.raises(UnsupportedError, match=named):
        block.append_op(op_type, {"X": fluid.data("x", [1])}, {"Out": block.create_var()}, attrs)


def test_a_changed_program_is_planned_again(exe):
    y = layers.scale(fluid.data("x", [1]), 2.0)
    feed = {"x": np.ones(1, "float32")}
    assert exe.run(feed=feed, fetch_list=[y])[0] == 2
    y.op._set_attr("scale", 3.0)
    assert exe.run(feed=feed, fetch_list=[y])[0] == 3


def test_an_input_declared_again_in_another_size_says_so():
    first = fluid.data("rows", [None, 3])
    assert fluid.data("rows", [None, 3]) is first
    with pytest.raises(ShapeError, match=r"(?s)already as float32 \[-1, 3\].*first = .*guard"):
        fluid.data("rows", [None, 5])
    with fluid.program_guard(fluid.Program(), fluid.Program()):
        assert fluid.data("rows", [None, 5]).shape == (-1, 5)
