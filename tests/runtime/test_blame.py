"""A failure gets a cause and a fix in the user's terms, and the user is blamed only with proof."""

import numpy as np
import pytest

import refluid
from refluid import fluid, paddle
from refluid.build.operands import checking_operands
from refluid.errors import ArgumentError, DTypeError, KernelError, LoDError, RangeError, ShapeError
from refluid.ir import Variable
from refluid.settings import is_plain

layers = fluid.layers


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


# A function of `a` and `b`, their values, the error, and words of its message.
FAULTS = {
    "product": (
        layers.matmul,
        ones(2, 2),
        ones(2, 2, dtype="int64"),
        DTypeError,
        "as int64, beside",
    ),
    "scatter": (
        lambda a, b: layers.scatter(a, layers.zeros([1], "int64"), b),
        *(ones(3, 2), ones(1, 2, dtype="float64"), DTypeError, "as float64, beside"),
    ),
    "sizes": (paddle.masked_select, ones(3, 4), ones(3, 5, dtype=bool), ShapeError, "as [3, 4]"),
    "rows": (
        paddle.index_sample,
        ones(3, 4),
        ones(4, 2, dtype="int64"),
        ShapeError,
        "the same rows",
    ),
    "terms": (lambda a, b: layers.sums([a, b]), ones(3, 4), ones(3, 5), ShapeError, "add up"),
    "index": (lambda a, b: a[b], ones(3, 2), np.int32([9]), RangeError, "index 9 i"),
    "axis": (lambda a, b: paddle.median(a, 5), ones(3, 2), ones(1), ShapeError, "use axis 5: `"),
    "fraction": (
        lambda a, b: layers.unstack(a, 0.5),
        *(ones(3, 2), ones(1), ArgumentError, "axis: 0.5"),
    ),
}


@pytest.mark.parametrize("imperative", [False, True])
@pytest.mark.parametrize("fault", FAULTS)
def test_the_message_has_nothing_of_torchs(exe, fault, imperative):
    function, a, b, kind, words = FAULTS[fault]
    with pytest.raises(kind) as caught:
        if imperative:
            with fluid.dygraph.guard():
                function(*map(fluid.dygraph.to_variable, (a, b)))
        else:
            result = function(fluid.data("a", a.shape, a.dtype), fluid.data("b", b.shape, b.dtype))
            exe.run(feed={"a": a, "b": b}, fetch_list=[result])
    text = str(caught.value)
    assert words in text and "fix:" in text
    assert "because:" not in text and "<" not in text.splitlines()[0]


def test_a_bug_in_a_layer_is_not_blamed_on_its_arguments():
    def layer(x: Variable, size: int):
        return [][size]

    layer.__code__ = layer.__code__.replace(co_filename=refluid.__file__)
    with pytest.raises(IndexError) as caught:
        checking_operands(layer)(fluid.data("a", [2]), 3)
    assert type(caught.value) is IndexError and "refluid has a bug" in caught.value.__notes__[0]


def test_a_bug_in_a_rewrite_is_owned_up_to_and_its_fix_works(exe, monkeypatch):
    def spoil(program, *_, **__):
        for op in program.global_block().ops if not is_plain() else ():
            op.attrs["shape"] = [7]

    monkeypatch.setattr("refluid.runtime.job.optimize_for_run", spoil)
    result, feed = layers.reshape(fluid.data("a", [4]), [2, 2]), {"a": ones(4)}
    with pytest.raises(KernelError, match=r"(?s)refluid has a bug.*--plain"):
        exe.run(feed=feed, fetch_list=[result])
    with refluid.plain():
        assert exe.run(feed=feed, fetch_list=[result])[0].shape == (2, 2)


def test_explaining_a_failure_repeats_no_effect(exe, capsys):
    calls = []
    ids = fluid.data("ids", [1], "int64")
    same = fluid.default_main_program().global_block().create_var(shape=[1], dtype="int64")
    layers.py_func(lambda x: calls.append(x) or np.array(x), layers.Print(ids, message="hi"), same)
    picked = layers.gather(layers.ones([3], "float32"), same)
    with pytest.raises(RangeError, match="the value comes from `ids`"):
        exe.run(feed={"ids": np.array([9])}, fetch_list=[picked])
    assert len(calls) == 1 and capsys.readouterr().out.count("message: hi") == 1


def test_what_a_backward_func_raises_stays_the_users(exe):
    x = layers.create_parameter([1], "float32")
    out = x.block.create_var(shape=[1], dtype="float32")
    layers.py_func(np.array, x, out, backward_func=lambda *_: {}["mine"])
    fluid.optimizer.SGD(0.1).minimize(out)
    exe.run(fluid.default_startup_program())
    with pytest.raises(KeyError, match="mine"):
        exe.run()


def test_what_a_users_function_raises_inside_a_layer_stays_theirs():
    with pytest.raises(ZeroDivisionError):
        layers.cond(fluid.data("flag", [1], "bool"), lambda: 1 / 0, lambda: None)


def test_rows_that_a_concat_left_outside_every_sequence_are_not_dropped(exe):
    rows = layers.concat([fluid.data("a", [None, 1], lod_level=1), fluid.data("b", [None, 1])])
    feed = {"a": fluid.create_lod_tensor(ones(3, 1), [[1, 2]], fluid.CPUPlace()), "b": ones(2, 1)}
    (joined,) = exe.run(feed=feed, fetch_list=[rows], return_numpy=False)
    assert (joined.lod(), joined.shape()) == ([[0, 1, 3]], [5, 1])  # As on Paddle 1.8.5.
    with pytest.raises(LoDError, match="covers only 3 of its 5 rows"):
        exe.run(feed=feed, fetch_list=[layers.sequence_pool(rows, "sum")])
