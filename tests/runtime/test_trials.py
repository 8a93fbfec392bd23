"""Faults that no shape rule explains still get a cause and a fix, in the user's terms."""

import numpy as np
import pytest

from refluid import fluid, paddle
from refluid.errors import ArgumentError, DTypeError, LoDError, RangeError, ShapeError

layers = fluid.layers


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


# A function of `a` and `b`, their values, the error, and words of its message.
FAULTS = {
    "product": (layers.matmul, ones(2, 2), ones(2, 2, dtype="int64"), DTypeError, "` float32"),
    "scatter": (
        lambda a, b: layers.scatter(a, layers.zeros([1], "int64"), b),
        *(ones(3, 2), ones(1, 2, dtype="float64"), DTypeError, "as float64, beside"),
    ),
    "sizes": (paddle.masked_select, ones(3, 4), ones(3, 5, dtype=bool), ShapeError, "as [3, 4]"),
    "rows": (paddle.index_sample, ones(3, 4), ones(4, 2, dtype="int64"), ShapeError, "as [4, 2]"),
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
