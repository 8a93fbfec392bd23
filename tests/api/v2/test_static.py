"""Scripts of Paddle 2.0 to 2.5 that stay in static mode, and spellings of other versions."""

import operator

import numpy as np
import paddle
import pytest
from paddle import fluid, static

from refluid.errors import ShapeError, UnsupportedError

X = np.float32([[1, 2], [-3, 1]])


@pytest.fixture
def network():
    paddle.enable_static()
    x = static.data("x", [None, 2])
    two = paddle.ParamAttr(initializer=fluid.initializer.Constant(2))
    y = static.nn.fc(x, 1, weight_attr=two, activation="relu")
    exe = static.Executor()
    exe.run(static.default_startup_program())
    return x, y, exe


@pytest.mark.parametrize("module", [static, static.nn, fluid.contrib.layers, paddle.utils])
def test_every_listed_name_exists(module):
    assert [name for name in module.__all__ if not hasattr(module, name)] == []


def test_a_model_by_prefix(network, tmp_path):
    x, y, exe = network
    static.save_inference_model(str(tmp_path / "m"), [x], [y], exe)
    with static.scope_guard(static.Scope()):
        program, feeds, fetches = static.load_inference_model(str(tmp_path / "m"), exe)
        assert exe.run(program, {feeds[0]: X}, fetches)[0].tolist() == [[6], [0]]


def test_a_model_by_bytes(network, tmp_path):
    x, y, exe = network
    static.save_to_file(tmp_path / "graph", static.serialize_program([x], [y]))
    weights = static.serialize_persistables([x], [y], exe)
    with static.scope_guard(static.Scope()):
        program = static.deserialize_program(static.load_from_file(tmp_path / "graph"))
        static.deserialize_persistables(program, weights, exe)
        assert exe.run(program, {"x": X}, [y.name])[0].tolist() == [[6], [0]]


def test_deform_conv2d_without_offsets_is_a_convolution(exe):
    image, offsets = static.data("image", [1, 1, 2, 2]), static.data("offsets", [1, 8, 1, 1])
    ones = fluid.initializer.Constant(1)
    out = static.nn.deform_conv2d(image, offsets, None, 1, 2, weight_attr=ones)
    exe.run(static.default_startup_program())
    feed = {"image": X[None, None], "offsets": np.zeros([1, 8, 1, 1], "float32")}
    assert exe.run(feed=feed, fetch_list=[out])[0].item() == X.sum()


def test_input_spec():
    spec = static.InputSpec([None, 2], "float32", "x")
    assert spec == static.InputSpec.from_tensor(static.data("x", [-1, 2]))
    assert static.InputSpec.from_numpy(X).unbatch().batch(5).shape == (5, 2)
    with pytest.raises(ShapeError):
        static.InputSpec([]).unbatch()


def test_momentum_decays_after_it_rescales(exe):
    weight = fluid.layers.create_parameter([1], "float32", attr=fluid.initializer.Constant(4))
    decay = fluid.regularizer.L2Decay(0.25)
    optimizer = fluid.contrib.optimizer.Momentum(0.5, 0.9, regularization=decay, rescale_grad=0.1)
    optimizer.minimize(weight * 20)
    exe.run(static.default_startup_program())
    exe.run()
    assert fluid.io.get_parameter_value(weight, exe) == pytest.approx(4 - 0.5 * (2 + 1))


def test_switch_is_undone_as_in_any_version():
    for restore in (lambda old: fluid.unique_name.switch(*old), fluid.unique_name.switch):
        before = int(fluid.unique_name.generate("n")[2:])
        old = fluid.unique_name.switch()
        assert fluid.unique_name.generate("n") == "n_0"
        restore(old)
        assert fluid.unique_name.generate("n") == f"n_{before + 1}"


def test_spellings_of_other_versions():
    from paddle.fluid.proto.framework_pb2 import VarType

    assert fluid.core_avx.LoDTensor is fluid.LoDTensor
    assert fluid.core.size_of_dtype(VarType.INT64) == 8 and not fluid.is_compiled_with_xpu()
    assert fluid.layers.fc(static.data("x", [None, 2]), 3, is_test=True).shape == (-1, 3)
    with pytest.raises(UnsupportedError, match="train_from_dataset"):
        fluid.AsyncExecutor()
    with pytest.raises(ImportError, match="pip install no_such"):
        paddle.utils.try_import("no_such.library")


def test_negatives_differ_from_each_other_and_from_the_positive(exe):
    tables = [
        fluid.initializer.NumpyArrayInitializer(np.int32(rows))
        for rows in ([[2]], [[1], [2], [3], [4]])
    ]
    x = static.data("x", [None, 1], "int32")
    nodes, _, _ = fluid.contrib.layers.tdm_sampler(x, [2], [4], 1, *tables, output_list=False)
    exe.run(static.default_startup_program())
    (drawn,) = exe.run(feed={"x": np.zeros([99, 1], "int32")}, fetch_list=[nodes])
    assert set(map(tuple, drawn)) == {(2, a, b) for a in (1, 3, 4) for b in (1, 3, 4) if a != b}


def test_after_enable_static_operators_line_up_as_numpys(exe):
    paddle.enable_static()
    grid = static.data("column", [None, 1]) * static.data("row", [None])
    assert exe.run(feed={"column": X[:, :1], "row": X[0]}, fetch_list=[grid])[0].shape == (2, 2)


def test_a_single_sample_lines_up_with_each_of_a_batch(exe):
    scaled = static.data("scale", [2]) * static.data("rows", [None, 2])
    (found,) = exe.run(feed={"scale": X[0], "rows": X}, fetch_list=[scaled])
    assert found.tolist() == [[1, 4], [-3, 2]]


@pytest.mark.parametrize("add", [operator.add, fluid.layers.elementwise_add])
def test_a_pyramid_of_fluid_1_5_is_built_for_a_size_that_it_is_never_fed(exe, add):
    def pyramid(image):
        coarse = fluid.layers.pool2d(image, 1, pool_stride=2)
        return add(image, fluid.layers.resize_nearest(coarse, scale=2.0))

    merged = pyramid(fluid.layers.data("image", [1, 5, 4]))
    assert (
        exe.run(feed={"image": np.ones([1, 1, 2, 2], "float32")}, fetch_list=[merged])[0].sum() == 8
    )
    with pytest.raises(ShapeError, match="cannot line up"):
        exe.run(feed={"image": np.ones([1, 1, 5, 4], "float32")}, fetch_list=[merged])
    with pytest.raises(ShapeError, match="cannot line up"):
        pyramid(fluid.data("checked", [None, 1, 5, 4]))


def test_some_variables_and_a_normalized_program(network, tmp_path):
    x, y, exe = network
    program = static.normalize_program(static.default_main_program(), [x], [y])
    weights = static.default_main_program().all_parameters()
    static.save_vars(exe, tmp_path, vars=weights)
    with static.scope_guard(static.Scope()):
        static.load_vars(exe, tmp_path, vars=weights)
        assert exe.run(program, {"x": X}, [y.name])[0].tolist() == [[6], [0]]
