"""Paddle's inference interface, in both spellings."""

import pathlib
import threading
import warnings

import numpy as np
import paddle.inference
import pytest

from refluid import fluid
from refluid.errors import (
    ArgumentError,
    FeedError,
    FileError,
    MissingValueError,
    ProgramError,
    UnsupportedError,
)
from refluid.inference import config as configuration

core, layers = fluid.core, fluid.layers
X = np.arange(6, dtype="float32").reshape(2, 3)


@pytest.fixture
def folder(save):
    """A model for 2 * (the sum of each row of x) + 1 - y."""
    x, y = fluid.data("x", [None, 3]), fluid.data("y", [None, 1])
    two, one = (fluid.ParamAttr(initializer=fluid.initializer.Constant(n)) for n in (2.0, 1.0))
    return save(layers.fc(x, 1, param_attr=two, bias_attr=one) - y, params_filename="params")


def tensors(x=X):
    return [core.PaddleTensor(x, "x"), core.PaddleTensor(x[:, :1], "y")]


def wanted(x=X):
    return 2 * x.sum(1, keepdims=True) + 1 - x[:, :1]


def zero_copy(predictor, x=X):
    predictor.get_input_tensor("x").copy_from_cpu(x)
    predictor.get_input_tensor("y").copy_from_cpu(x[:, :1])
    assert predictor.zero_copy_run()
    return predictor.get_output_tensor(predictor.get_output_names()[0]).copy_to_cpu()


def from_memory(folder):
    config = core.AnalysisConfig()
    graph, params = (pathlib.Path(folder, name).read_bytes() for name in ("__model__", "params"))
    config.set_model_buffer(graph, len(graph), params, len(params))
    assert config.model_from_memory()
    return config


def native(folder):
    config = core.NativeConfig()
    config.prog_file, config.param_file = f"{folder}/__model__", f"{folder}/params"
    return config


@pytest.mark.parametrize(
    "configure",
    [
        core.AnalysisConfig,
        lambda folder: core.AnalysisConfig(f"{folder}/__model__", pathlib.Path(folder, "params")),
        lambda folder: core.AnalysisConfig(core.AnalysisConfig(folder)),
        lambda folder: core.AnalysisConfig(folder).to_native_config(),
        from_memory,
        native,
    ],
)
def test_each_kind_of_config_serves_both_kinds_of_call(folder, configure):
    predictor = core.create_paddle_predictor(configure(folder))
    (result,) = predictor.run(tensors())
    assert (result.name, result.shape, result.lod) == (predictor.get_output_names()[0], [2, 1], [])
    assert result.dtype == core.PaddleDType.FLOAT32
    assert result.data.float_data() == wanted().ravel().tolist()
    np.testing.assert_array_equal(zero_copy(predictor), wanted(), strict=True)
    assert predictor.get_input_tensor_shape() == {"x": [-1, 3], "y": [-1, 1]}


def test_a_paddle_tensor_can_be_filled_field_by_field():
    tensor = core.PaddleTensor()
    tensor.data, tensor.shape, tensor.dtype = core.PaddleBuf([4, 5]), [2, 1], core.PaddleDType.INT64
    np.testing.assert_array_equal(tensor.as_ndarray(), np.array([[4], [5]], "int64"), strict=True)
    tensor.data.reset(np.array([1, 2, 3], "int64"))
    assert (tensor.data.length(), tensor.data.int64_data()) == (24, [1, 2, 3])
    with pytest.raises(FeedError, match=r"shape \[2, 1\], but its data holds 3"):
        tensor.as_ndarray()
    assert core.PaddleBuf(0).empty()


def test_named_tensors_go_to_their_inputs_and_the_others_in_order(folder):
    config = core.AnalysisConfig(folder)
    predictor = core.create_paddle_predictor(config)
    for names, order in [("yx", -1), (["y", ""], -1), ("ab", 1), ("yy", 1)]:
        given = tensors()[::order]
        given[0].name, given[1].name = names
        np.testing.assert_array_equal(predictor.run(given)[0].as_ndarray(), wanted())
    config.switch_specify_input_names()
    predictor = core.create_paddle_predictor(config)
    np.testing.assert_array_equal(predictor.run(tensors()[::-1])[0].as_ndarray(), wanted())
    with pytest.raises(FeedError, match="takes `x` and `y`, but is given 1"):
        predictor.run(tensors()[:1])
    with pytest.raises(FeedError, match="list of PaddleTensors"):
        predictor.run({"x": X})


def test_output_handles_show_the_results_of_a_plain_run(folder):
    predictor = core.create_paddle_predictor(core.AnalysisConfig(folder))
    output = predictor.get_output_tensor(predictor.get_output_names()[0])
    for x in X, 2 * X:
        predictor.run(tensors(x))
        np.testing.assert_array_equal(output.copy_to_cpu(), wanted(x))
    assert predictor.get_output_tensor("fc_0.tmp_0").copy_to_cpu().tolist() == [[12], [48]]


def test_a_weight_that_is_set_in_the_predictors_scope_is_used(folder):
    predictor = core.create_paddle_predictor(core.AnalysisConfig(folder))
    predictor.scope().find_var("fc_0.b_0").get_tensor().set(np.zeros(1, "float32"))
    np.testing.assert_array_equal(zero_copy(predictor), wanted() - 1)


@pytest.mark.parametrize("name", ["best", "best.pdparams", "best.pdmodel", ""])
@pytest.mark.parametrize("has_graph", [False, True])
def test_a_training_checkpoint_is_named_as_one(folder, tmp_path, name, has_graph):
    fluid.save(fluid.default_main_program(), str(tmp_path / "run/best"))
    if not has_graph:
        (tmp_path / "run/best.pdmodel").unlink()
    with pytest.raises(FileError, match=r"training checkpoint[\s\S]*jit\.save"):
        core.create_paddle_predictor(core.AnalysisConfig(tmp_path / "run" / name))


@pytest.mark.parametrize("sparse", [False, True])
def test_with_inference_optimize_follows_training(exe, sparse):
    words = fluid.data("words", [None, 1], "int64")
    score = layers.fc(
        layers.embedding(words, [5, 4], is_sparse=sparse),
        1,
        bias_attr=False,
        param_attr=fluid.ParamAttr(trainable=False),
    )
    test = fluid.default_main_program().clone(for_test=True)
    fluid.optimizer.Adagrad(0.5).minimize(layers.mean(score))
    exe.run(fluid.default_startup_program())
    fast = fluid.CompiledProgram(test).with_inference_optimize(core.AnalysisConfig())
    feed = {"words": np.array([[1], [3]])}
    for _ in range(2):
        got, plain = (exe.run(program, feed, [score])[0] for program in (fast, test))
        np.testing.assert_allclose(got, plain, atol=1e-6)
        exe.run(feed=feed)


def test_handles_hold_copies(folder):
    predictor = core.create_paddle_predictor(core.AnalysisConfig(folder))
    output, x = predictor.get_output_tensor(predictor.get_output_names()[0]), X.copy()
    with pytest.raises(MissingValueError, match="no value yet"):
        output.copy_to_cpu()
    zero_copy(predictor, x)[:] = 0
    np.testing.assert_array_equal(output.copy_to_cpu(), wanted())
    x[:] = 0
    predictor.zero_copy_run()
    np.testing.assert_array_equal(output.copy_to_cpu(), wanted())
    assert (output.shape(), output.type()) == ([2, 1], core.PaddleDType.FLOAT32)
    np.testing.assert_array_equal(zero_copy(predictor, X.astype(">f4")), wanted())
    assert float(zero_copy(predictor, X[:1])) == 7


def test_an_inner_variable_can_be_read_and_an_unknown_one_is_named(folder):
    predictor = core.create_paddle_predictor(core.AnalysisConfig(folder))
    zero_copy(predictor)
    assert predictor.get_output_tensor("fc_0.tmp_0").copy_to_cpu().tolist() == [[6], [24]]
    assert len(predictor.run(tensors())) == 1
    with pytest.raises(ProgramError, match="did you mean `fc_0"):
        predictor.get_output_tensor("fc_0.tmp")
    with pytest.raises(FeedError, match="no input `image`: it takes `x` and `y`"):
        predictor.get_input_tensor("image")


def test_threads_on_clones_get_their_own_answers(folder):
    predictor, right = core.create_paddle_predictor(core.AnalysisConfig(folder)), []

    def serve(own, x):
        right.append(all(np.array_equal(zero_copy(own, x), wanted(x)) for _ in range(200)))

    batches = [np.full((n, 3), n, "float32") for n in range(1, 5)]
    threads = [threading.Thread(target=serve, args=(predictor.clone(), x)) for x in batches]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert right == [True] * 4


@pytest.mark.parametrize(
    ("switch", "fused"),
    [
        (lambda config: None, True),
        (lambda config: config.delete_pass("conv_bn_fuse_pass"), True),
        (lambda config: config.delete_pass("fc_fuse_pass"), False),
        (lambda config: config.switch_ir_optim(False), False),
        (lambda config: config.pass_builder().set_passes(["a_pass_of_paddles"]), False),
    ],
)
def test_the_debug_switch_shows_the_passes_that_are_left_on(folder, capsys, switch, fused):
    config = core.AnalysisConfig(folder)
    config.switch_ir_debug()
    switch(config)
    np.testing.assert_array_equal(zero_copy(core.create_paddle_predictor(config)), wanted())
    assert ("fc_fuse_pass: 1 changed" in capsys.readouterr().err) == fused


def test_a_copied_config_has_its_own_switches():
    config = core.AnalysisConfig("model")
    twin = core.AnalysisConfig(config)
    twin.delete_pass("fc_fuse_pass")
    twin.enable_mkldnn()
    assert "fc_fuse_pass" in config.pass_builder().all_passes()
    assert (config.mkldnn_enabled(), twin.mkldnn_enabled(), twin.model_dir()) == (
        False,
        True,
        "model",
    )
    with pytest.raises(ArgumentError, match="names no model"):
        core.create_paddle_predictor(core.AnalysisConfig())


def test_engines_that_refluid_lacks_warn_once(folder, monkeypatch):
    monkeypatch.setattr(configuration, "_warned_of", set())
    config = core.AnalysisConfig(folder)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            config.enable_tensorrt_engine(precision_mode=core.AnalysisConfig.Precision.Half)
            config.enable_lite_engine()
    assert [str(w.message).split(":")[0] for w in caught] == [
        "refluid has no TensorRT",
        "refluid has no Paddle Lite",
    ]
    np.testing.assert_array_equal(zero_copy(core.create_paddle_predictor(config)), wanted())
    with pytest.raises(UnsupportedError, match="refluid quantize"):
        config.quantizer_config()


def test_the_serialized_program_loads_again(folder):
    config = from_memory(folder)
    graph = core.create_paddle_predictor(config).get_serialized_program()
    params = pathlib.Path(folder, "params").read_bytes()
    config.set_model_buffer(graph, len(graph), params, len(params))
    np.testing.assert_array_equal(zero_copy(core.create_paddle_predictor(config)), wanted())


def test_a_model_saved_by_the_predictor_loads_again(folder, tmp_path):
    core.create_paddle_predictor(core.AnalysisConfig(folder)).SaveOptimModel(tmp_path / "again")
    config = core.AnalysisConfig(tmp_path / "again/model", tmp_path / "again/params")
    np.testing.assert_array_equal(zero_copy(core.create_paddle_predictor(config)), wanted())


def test_the_spelling_of_paddle_2(folder):
    config = paddle.inference.Config(folder)
    predictor = paddle.inference.create_predictor(config)
    assert isinstance(predictor, paddle.inference.Predictor)
    np.testing.assert_array_equal(predictor.run([X, X[:, :1]])[0], wanted())
    pooled = paddle.inference.PredictorPool(config, 2).retrive(1)
    for name, array in {"x": X, "y": X[:, :1]}.items():
        pooled.get_input_handle(name).reshape(array.shape)
        pooled.get_input_handle(name).copy_from_cpu(array)
    pooled.run()
    output = pooled.get_output_handle(pooled.get_output_names()[0])
    assert isinstance(output, paddle.inference.Tensor)
    np.testing.assert_array_equal(output.copy_to_cpu(), wanted())
    assert output.type() == paddle.inference.DataType.FLOAT32
    assert paddle.inference.get_num_bytes_of_data_type(output.type()) == 4
    assert (paddle.inference.PlaceType.GPU, paddle.inference.PrecisionType.Half) == (1, 2)
    assert paddle.__version__ in paddle.inference.get_version()
    assert (
        paddle.inference.get_trt_compile_version()
        == paddle.inference.get_trt_runtime_version()
        == (0, 0, 0)
    )


def test_with_inference_optimize_takes_a_feed_dict_or_tensors(folder, exe):
    program, _, targets = fluid.io.load_inference_model(folder, exe)
    fast = fluid.CompiledProgram(program).with_inference_optimize(core.AnalysisConfig(folder))
    (result,) = exe.run(fast, {"x": X, "y": X[:, :1]}, targets)
    np.testing.assert_array_equal(result, wanted(), strict=True)
    assert [each.engine for each in fast.runner.deployments.values()] == ["onnxruntime"]
    np.testing.assert_array_equal(exe.run(fast, tensors())[0].as_ndarray(), wanted())
    fluid.global_scope().find_var("fc_0.b_0").get_tensor().set(np.zeros(1, "float32"))
    np.testing.assert_array_equal(exe.run(fast, {"x": X, "y": X[:, :1]}, targets)[0], wanted() - 1)
    with pytest.raises(FeedError, match="rename the key `yy` to `y`"):
        exe.run(fast, {"x": X, "yy": X[:, :1]}, targets)
