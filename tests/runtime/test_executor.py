import concurrent.futures
import pickle

import numpy as np
import pytest

from refluid import fluid
from refluid.errors import FeedError, MissingValueError, ProgramError, RefluidWarning

layers = fluid.layers


def stored(name):
    return np.array(fluid.global_scope().find_var(name).get_tensor())


def regression(optimizer=None):
    x, y = layers.data("x", [2]), layers.data("y", [1])
    half = fluid.ParamAttr("w", fluid.initializer.Constant(0.5))
    loss = layers.mean(layers.square_error_cost(layers.fc(x, 1, 1, half, False), y))
    return loss, optimizer and optimizer.minimize(loss)


FEED = {"x": np.float32([[1, 2], [3, 4]]), "y": np.float32([[1], [1]])}


def test_a_result_of_size_one_acts_as_a_number_and_as_an_array(exe):
    (value,) = exe.run(fetch_list=[layers.fill_constant([1], "float32", 1.5)])
    assert (float(value), int(value), "%.1f" % value) == (1.5, 1, "1.5")  # noqa: UP031
    assert value.shape == (1,) and repr(value) == "array([1.5], dtype=float32)"
    assert type(value.mean()) is np.float32 and float(value * 2) == 3
    assert type(pickle.loads(pickle.dumps(value))) is np.ndarray


def test_nothing_that_aliases_a_parameter_sees_its_update(exe):
    loss, _ = regression()
    weight = fluid.default_main_program().global_block().var("w")
    aliases = [weight * 1.0, layers.assign(weight), layers.reshape(weight, [2])]
    fluid.optimizer.SGD(0.1).minimize(loss)
    exe.run(fluid.default_startup_program())
    *before, after = exe.run(feed=FEED, fetch_list=[*aliases, weight])
    kept = after.copy()
    exe.run(feed=FEED)
    assert all((value == 0.5).all() for value in before) and (kept != 0.5).all()
    np.testing.assert_array_equal(after, kept)


def test_a_fed_parameter_is_stored_and_its_array_is_not_written_to(exe):
    regression(fluid.optimizer.SGD(0.1))
    exe.run(fluid.default_startup_program())
    weight = np.zeros((2, 1), "float32")
    exe.run(feed=FEED | {"w": weight})
    assert not weight.any()
    np.testing.assert_allclose(stored("w"), [[0.4], [0.6]], rtol=1e-6)


def test_numpys_default_dtypes_are_cast_only_where_they_would_fail(exe):
    loss, _ = regression()
    alone = layers.reduce_sum(layers.data("amounts", [2]))
    exe.run(fluid.default_startup_program())
    feed = {"x": np.array([[1, 2]]), "y": np.array([[1.0]]), "amounts": np.array([[1e9, 1.0]])}
    value, total = exe.run(feed=feed, fetch_list=[loss, alone])
    assert (value.dtype, value.item()) == (np.float32, 0.25)
    assert total.item() == 1_000_000_001


def test_fractions_are_not_cut_off_to_fit_an_integer_input(exe):
    hot = fluid.one_hot(fluid.data("ids", [None], "int64"), 3)
    assert exe.run(feed={"ids": np.array([2.0])}, fetch_list=[hot])[0].tolist() == [[0, 0, 1]]
    with pytest.raises(FeedError, match="`ids` holds float64 values that int64"):
        exe.run(feed={"ids": np.array([1.5])}, fetch_list=[hot])


@pytest.mark.parametrize(
    ("shape", "advice"),
    [((96,), r"reshape\(\[-1, 3, 4, 8\]\)"), ((1, 4, 8, 3), "transpose"), ((1, 3, 5, 5), "None")],
)
def test_a_misshapen_feed_gets_the_fix_that_fits_it(exe, shape, advice):
    image = fluid.data("image", [None, 3, 4, 8])
    with pytest.raises(FeedError, match=f"(?s)`image` has the shape.*{advice}"):
        exe.run(feed={"image": np.zeros(shape, "float32")}, fetch_list=[image])


def test_a_missing_feed_is_named_with_the_key_that_matches_nothing(exe):
    loss, _ = regression()
    price = layers.data("sale_price", [1])
    total = loss + layers.mean(price)
    exe.run(fluid.default_startup_program())
    with pytest.raises(FeedError, match="rename the key `sale_prize` to `sale_price`"):
        exe.run(feed=FEED | {"sale_prize": FEED["y"]}, fetch_list=[total])


def test_an_extra_key_only_warns_and_an_unneeded_input_is_not_missed(exe):
    loss, _ = regression()
    layers.mean(layers.data("unneeded", [1]))
    exe.run(fluid.default_startup_program())
    with pytest.warns(RefluidWarning, match="`extra`"):
        assert exe.run(feed=FEED | {"extra": FEED["y"]}, fetch_list=[loss])[0] == 3.25


def test_values_that_the_startup_program_never_made_are_named(exe):
    loss, _ = regression()
    with pytest.raises(MissingValueError, match=r"(?s)`w` never.*startup program first"):
        exe.run(feed=FEED, fetch_list=[loss])
    exe.run(fluid.default_startup_program())
    fluid.optimizer.Momentum(0.1, 0.9).minimize(loss)
    with pytest.raises(MissingValueError, match=r"(?s)w_velocity_0.*after all layers and the opt"):
        exe.run(feed=FEED, fetch_list=[loss])


def test_a_fetch_that_the_program_lacks_is_named(exe):
    regression()
    with pytest.raises(ProgramError, match=r"(?s)cannot fetch `mean_0.tmp_9`.*`mean_0.tmp_0`"):
        exe.run(feed=FEED, fetch_list=["mean_0.tmp_9"])


def test_an_inner_value_can_be_fed_and_warns_where_it_is_computed_anew(exe):
    inner = layers.scale(fluid.data("x", [1]), 2.0)
    result, one = inner + 1, np.ones(1, "float32")
    assert exe.run(feed={inner.name: one}, fetch_list=[result])[0] == 2
    with pytest.warns(RefluidWarning, match="is not used: scale computes it anew"):
        assert exe.run(feed={inner.name: one, "x": one}, fetch_list=[result])[0] == 3


def test_threads_share_an_executor_and_keep_their_own_scopes(exe):
    loss, _ = regression()
    main = fluid.default_main_program()

    def answer(weight):
        with fluid.scope_guard(fluid.Scope()):
            fluid.global_scope().var("w").get_tensor().set(np.float32([[weight], [0]]))
            return [exe.run(main, FEED, [loss])[0].item() for _ in range(20)]

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for weight, losses in enumerate(pool.map(answer, range(8))):
            assert losses == [((weight - 1) ** 2 + (3 * weight - 1) ** 2) / 2] * 20


def test_the_rows_of_a_fetched_column_are_numbers_too(exe):
    (column,) = exe.run(fetch_list=[fluid.layers.fill_constant([2, 1], "float32", 1.5)])
    assert [float(row) for row in (*column, *(column * 2))] == [1.5, 1.5, 3, 3]
    assert repr(column) == repr(np.array(column))
    assert np.arange(3)[column.astype("int64")].tolist() == [[1], [1]]


def test_sequences_fetched_as_numpy_give_their_rows(exe):
    doubled = fluid.data("x", [None, 1], lod_level=1) * 2
    feed = {"x": fluid.create_lod_tensor(np.float32([[1], [2], [3]]), [[2, 1]], fluid.CPUPlace())}
    assert exe.run(feed=feed, fetch_list=[doubled])[0].tolist() == [[2], [4], [6]]
