import warnings

import numpy as np
import pytest

from refluid import fluid
from refluid.errors import LoDError, RangeError, RefluidWarning, ShapeError

layers = fluid.layers


def state():
    names = [v.name for v in fluid.default_main_program().list_vars() if v.persistable]
    return {name: np.array(fluid.global_scope().find_var(name).get_tensor()) for name in names}


def message(exe, kind, feed, fetch):
    exe.run(fluid.default_startup_program())
    with pytest.raises(kind) as caught:
        exe.run(feed=feed, fetch_list=[fetch])
    assert isinstance(caught.value, fluid.core.EnforceNotMet)
    assert len(str(caught.value).splitlines()) <= 25
    return str(caught.value)


def test_a_width_is_traced_to_the_feed_and_its_declaration(exe):
    result = layers.fc(layers.scale(layers.data("row", [13]), 0.5), 8)
    text = message(exe, ShapeError, {"row": np.ones((4, 17), "float32")}, result)
    assert "fed: `row`, float32 [4, 17], but declared as float32 [-1, 13]" in text
    assert "result = layers.fc(" in text and "feed `row` as [4, 13]" in text


def test_the_image_size_that_a_model_was_built_for_is_worked_out(exe):
    grid = layers.conv2d(fluid.data("photo", [None, 3, None, None]), 6, 32, stride=32)
    feed = {"photo": np.zeros((1, 3, 640, 640), "float32")}
    text = message(exe, ShapeError, feed, layers.reshape(grid, [0, 6, 169]))
    assert "feed `photo` as [1, 3, 416, 416]" in text


def test_a_size_that_depends_on_data_says_on_which_input(exe):
    chosen = layers.where(layers.cast(fluid.data("flags", [4], "int64"), "bool"))
    text = message(
        exe, ShapeError, {"flags": np.array([1, 1, 1, 0])}, layers.reshape(chosen, [2, -1])
    )
    assert "depends on the values of `flags`" in text


def test_an_index_is_traced_through_the_operators_before_it(exe):
    ids = layers.reshape(fluid.data("film", [None], "int64"), [-1, 1])
    text = message(exe, RangeError, {"film": np.array([7, 731])}, layers.embedding(ids, [500, 4]))
    assert all(word in text for word in ("731", "500", "the value comes from `film`"))


def test_a_missing_lod_is_traced_to_the_bare_feed(exe):
    words = layers.embedding(fluid.data("words", [None, 1], "int64", lod_level=1), [9, 4])
    text = message(
        exe, LoDError, {"words": np.ones((3, 1), "int64")}, layers.sequence_pool(words, "sum")
    )
    assert "give `words` its lengths" in text


def test_a_failed_step_changes_nothing_even_if_it_fails_after_the_optimizer(exe):
    hidden = layers.batch_norm(layers.fc(fluid.data("x", [None, 3]), 4))
    rate = layers.exponential_decay(0.1, 1, 0.5)
    fluid.optimizer.Adam(rate).minimize(layers.mean(hidden * hidden))
    late = layers.gather(hidden, fluid.data("index", [None], "int64"))
    exe.run(fluid.default_startup_program())
    before = state()
    with pytest.raises(RangeError):
        exe.run(feed={"x": np.eye(3, dtype="float32"), "index": np.array([9])}, fetch_list=[late])
    np.testing.assert_equal(state(), before)


def test_the_first_nan_warns_once_and_names_where_it_began(exe):
    kept = layers.dropout(fluid.data("x", [None, 8]), 0.5)
    loss = layers.mean(layers.fc(layers.sqrt(kept), 1))
    fluid.optimizer.SGD(0.1).minimize(loss)
    exe.run(fluid.default_startup_program())
    feed = {"x": -np.ones((4, 8), "float32")}
    with pytest.warns(RefluidWarning, match="is NaN, and it began in sqrt"):
        assert np.isnan(exe.run(feed=feed, fetch_list=[loss])[0])
    with warnings.catch_warnings(action="error"):
        exe.run(feed=feed, fetch_list=[loss])


def test_a_nan_in_the_data_is_blamed_on_the_feed(exe):
    loss = layers.mean(layers.tanh(fluid.data("x", [2])))
    with pytest.warns(RefluidWarning, match="in the data: `x` holds NaN"):
        exe.run(feed={"x": np.float32([1, np.nan])}, fetch_list=[loss])
