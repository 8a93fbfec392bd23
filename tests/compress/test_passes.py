"""IrGraph, and where the quantization passes are safer than Paddle's."""

import numpy as np
import paddle
import pytest
from paddle.fluid.contrib.slim import quantization

from compress.scenarios import FEED, IMAGES, PLACE, USUAL, graph_of, layers, network, predict, save
from refluid import fluid
from refluid.compress.thresholds import Histogram
from refluid.errors import ArgumentError, FeedError, ProgramError, RefluidError
from refluid.export import Lowered

L, VarType = fluid.layers, fluid.core.VarDesc.VarType


def transformed(program, for_test, **options):
    transform = quantization.QuantizationTransformPass(fluid.global_scope(), PLACE, **options)
    return transform.apply(graph_of(program, for_test))


def frozen(graph, **options):
    return quantization.QuantizationFreezePass(fluid.global_scope(), PLACE, **options).apply(graph)


def value(name):
    return np.array(fluid.global_scope().find_var(name).get_tensor())


def test_a_graph_is_edited_through_its_nodes_and_leaves_the_program_alone(exe, tmp_path):
    y = L.relu(fluid.data("x", [None, 2]))
    graph = graph_of(fluid.default_main_program(), True)
    (relu,) = graph.all_op_nodes()
    (x,) = relu.inputs
    negated = graph.create_var_node("negated", VarType.LOD_TENSOR, x.shape(), x.dtype())
    scale = graph.create_op_node("scale", {"scale": -1.0}, {"X": x}, {"Out": negated})
    graph.link_to(x, scale)
    graph.update_input_link(x, negated, relu)
    assert (x.outputs, negated.inputs, graph.topology_sort()) == ([scale], [scale], [scale, relu])
    assert graph.build_adjacency_list() == {scale: set(), relu: {scale}}
    feed = {"x": np.float32([[1, -2]])}
    assert exe.run(fluid.CompiledProgram(graph.graph), feed, [y.name])[0].tolist() == [[0, 2]]
    assert exe.run(feed=feed, fetch_list=[y])[0].tolist() == [[1, 0]]
    with pytest.raises(ProgramError, match="no slot joins them"):
        graph.link_to(x, relu)
    graph.draw(tmp_path, "edited", {scale})
    assert 'label="scale", shape=box, color=red' in (tmp_path / "edited.dot").read_text()
    graph.update_input_link(negated, x, relu)
    graph.safe_remove_nodes({scale, negated})
    assert {node.name() for node in graph.all_nodes()} == {"x", "relu", y.name}


def test_tools_that_walk_a_training_program_can_tell_its_gradients():
    ops = network(train=True)[0].global_block().ops
    derivatives = [op for op in ops if op.type.endswith("_grad")]
    assert [op for op in ops if op.attr("op_role") & 1] == derivatives
    assert "a a@GRAD" in " ".join(derivatives[0].attr("op_role_var"))
    assert ["fc", "fc@GRAD"] in [op.attr("op_role_var") for op in ops if op.type == "momentum"]
    assert not ops[0].has_attr("op_role_var")


def test_shapes_follow_a_pruned_filter():
    y = L.conv2d(
        fluid.data("x", [None, 3, 8, 8]), 6, 3, param_attr="w", bias_attr=False, act="relu"
    )
    y.block.var("w").desc.set_shape([4, 3, 3, 3])
    for op in y.block.ops:
        op.desc.infer_shape(y.block.desc)
    assert y.shape == (-1, 4, 6, 6)


@pytest.mark.parametrize("kind", ["abs_max", "channel_wise_abs_max"])
def test_weights_that_start_at_zero_train(exe, kind):
    zeros = fluid.ParamAttr("w", fluid.initializer.Constant(0.0))
    loss = L.mean(L.conv2d(fluid.data("x", [None, 1, 1, 1]), 1, 1, param_attr=zeros))
    fluid.optimizer.SGD(0.5).minimize(loss)
    exe.run(fluid.default_startup_program())
    graph = transformed(fluid.default_main_program(), False, weight_quantize_type=kind)
    exe.run(graph.to_program(), {"x": np.ones((1, 1, 1, 1), "float32")})
    np.testing.assert_allclose(value("w").item(), -0.5, rtol=1e-5)


def test_a_test_graph_made_after_training_keeps_the_learnt_scales(exe):
    main, test, _, _ = network(train=True)
    exe.run(transformed(main, False, **USUAL).to_program(), FEED)
    learnt = value("image.scale")
    transformed(test, True, **USUAL)
    assert value("image.scale") == learnt > 0.5


def test_freezing_keeps_a_products_own_name_and_a_tied_weight_right(exe):
    ids = fluid.data("ids", [None, 1], "int64")
    rows = L.embedding(ids, [6, 6], param_attr="tied")
    y = L.mul(rows, rows.block.var("tied"))
    exe.run(fluid.default_startup_program())
    graph, feed = transformed(fluid.default_main_program(), True), {"ids": np.array([[1], [4]])}
    (wanted,) = exe.run(graph.to_program(), feed, [y.name])
    np.testing.assert_allclose(
        exe.run(frozen(graph).to_program(), feed, [y.name])[0], wanted, atol=1e-6
    )


def test_freezing_twice_is_refused():
    test = network()[1]
    frozen(transformed(test, True))
    with pytest.raises(ProgramError, match="holds levels already"):
        frozen(transformed(test, True))


def test_int8_weights_and_noted_ranges_are_saved_and_predict_the_same(exe, tmp_path):
    main, test, scores, _ = network(train=True)
    graphs = transformed(main, False, **USUAL), transformed(test, True, **USUAL)
    for graph in graphs:
        quantization.OutScaleForTrainingPass(fluid.global_scope(), PLACE).apply(graph)
    (result,) = exe.run(graphs[0].to_program(), FEED, [scores.name])
    graph = frozen(quantization.OutScaleForInferencePass(fluid.global_scope()).apply(graphs[1]))
    (noted,) = (op for op in graph.all_op_nodes() if scores.name in op.output_arg_names())
    assert noted.op().attr("out_threshold") == pytest.approx((0.9 + np.abs(result).max()) / 1.9)
    (wanted,) = exe.run(graph.to_program(), FEED, [scores.name])
    quantization.ConvertToInt8Pass(fluid.global_scope(), PLACE).apply(graph)
    assert value("a.int8").dtype == np.int8
    save(tmp_path, graph.to_program(), scores)
    predictor = fluid.core.create_paddle_predictor(fluid.core.AnalysisConfig(tmp_path))
    (found,) = predictor.run([fluid.core.PaddleTensor(IMAGES)])
    np.testing.assert_allclose(found.as_ndarray(), wanted, atol=0.03)
    types = {op.name() for op in quantization.TransformForMobilePass().apply(graph).all_op_nodes()}
    assert {"quantize", "dequantize"} <= types


def test_bias_correction_stays_within_a_few_levels():
    test = network()[1]
    weight = value("c")
    frozen(transformed(test, True, weight_bits=4, **USUAL), bias_correction=True)
    steps = np.abs(weight).max((1, 2, 3), keepdims=True) / 7
    assert np.abs(value("c") - weight / steps).max() < 1.5


def test_a_threshold_counts_from_zero_when_no_value_is_near_it():
    histogram = Histogram(100, 200)
    histogram.add(np.linspace(100, 200, 10001))
    assert histogram.by_share(0.5) == pytest.approx(150, abs=0.1)


@pytest.fixture
def detector(tmp_path):
    """Two branches, whose sizes fit only at the size that it was saved for."""
    x = L.conv2d(fluid.data("image", [None, 3, 640, 640]), 2, 1, stride=32)
    y = L.concat([x, L.resize_nearest(L.pool2d(x, 2, "max", 2), [20, 20])], 1)
    fluid.Executor(PLACE).run(fluid.default_startup_program())
    save(tmp_path, fluid.default_main_program(), y)
    return tmp_path


@pytest.mark.parametrize("route", ["sample_generator", "batch_generator", "data_loader"])
def test_calibration_images_of_another_size_give_both_sizes_and_the_fix(exe, detector, route):
    def job(side):
        batch = np.zeros((1, 3, side, side), "float32")
        item = {"sample_generator": [batch[0]], "batch_generator": [batch]}.get(
            route, {"image": batch}
        )
        options = {route: lambda: iter([item]), "batch_size": 1, "algo": "abs_max"}
        return quantization.PostTrainingQuantization(exe, model_dir=detector, **options)

    with pytest.raises(RefluidError, match=r"416, 416[\s\S]*fix: .*640, 640") as caught:
        job(416).quantize()
    assert str(caught.value).count("\n") < 10
    assert not any(word in caught.value.fix for word in ("declare", "build it"))
    assert any("quantize" in op.type for op in job(640).quantize().global_block().ops)


def test_calibration_needs_data(exe, detector):
    with pytest.raises(ArgumentError, match="without calling it"):
        quantization.PostTrainingQuantization(exe, model_dir=detector, sample_generator=iter([]))
    job = quantization.PostTrainingQuantization(exe, model_dir=detector, sample_generator=list)
    with pytest.raises(FeedError, match="gives no batch"):
        job.quantize()
    with pytest.raises(ProgramError, match="call quantize"):
        job.save_quantized_model(detector / "int8")


def test_weights_in_float16_load_again(tmp_path):
    _, test, scores, _ = network()
    save(tmp_path / "float", test, scores)
    quantization.WeightQuantization(tmp_path / "float").convert_weight_to_fp16(tmp_path / "half")
    np.testing.assert_allclose(predict(tmp_path / "half"), predict(tmp_path / "float"), atol=0.01)
    assert (tmp_path / "half/c").stat().st_size < (tmp_path / "float/c").stat().st_size * 0.6


@pytest.mark.parametrize(
    ("size", "side", "kernel"), [(1, 4, "MatMul"), (3, 18, "ConvInteger"), (3, 4, "Conv")]
)
def test_a_convolution_with_a_float_result_gives_the_simulated_values(
    exe, monkeypatch, tmp_path, size, side, kernel
):
    y = L.conv2d(
        fluid.data("image", [None, 3, side, side]), 4, size, bias_attr=fluid.initializer.Normal()
    )
    exe.run(fluid.default_startup_program())
    graph = transformed(fluid.default_main_program(), True, **USUAL)
    fluid.global_scope().find_var("image.scale").get_tensor().set(np.float32([0.9]), PLACE)
    feed = {"image": np.random.uniform(-1, 1, (1, 3, side, side)).astype("float32")}
    (wanted,) = exe.run(graph.to_program(), feed, [y.name])
    save(tmp_path, frozen(graph).to_program(), y)
    kinds, opened = [], Lowered.session
    monkeypatch.setattr(
        Lowered,
        "session",
        lambda self, options: (
            kinds.extend(n.op_type for n in self.model.graph.node) or opened(self, options)
        ),
    )
    predictor = fluid.core.create_paddle_predictor(fluid.core.AnalysisConfig(tmp_path))
    (found,) = predictor.run([fluid.core.PaddleTensor(feed["image"])])
    np.testing.assert_allclose(found.as_ndarray(), wanted, atol=1e-5)
    assert kernel in kinds


def test_imperative_operators_are_written_down_as_paddleslim_asks(paddle2_mode):
    layer, x = paddle.nn.Conv2D(3, 4, 3), paddle.ones([1, 3, 5, 5])
    recorder = fluid.framework._dygraph_tracer()._get_program_desc_tracer()
    with fluid.dygraph.base.program_desc_tracing_guard(True):
        y = paddle.nn.functional.relu(layer(x))
        desc, feeds, fetches, stored = recorder.create_program_desc(
            [x], "feed_", [y], "fetch_", "t_"
        )
        recorder.reset()
    with fluid.framework._dygraph_guard(None):
        program = fluid.Program()
        program.desc = desc
        program.blocks = [fluid.framework.Block(program, 0)]
        program._sync_with_cpp()
    block = program.global_block()
    assert [op.type for op in block.ops] == ["conv2d", "elementwise_add", "relu"]
    assert block.ops[0].input_arg_names == [layer.weight.name, *feeds]
    assert (block.var(*fetches).shape, len(stored)) == ((1, 4, 3, 3), 2)


def test_observers_do_not_keep_a_batch_norm_from_its_convolution(paddle2_mode, tmp_path, capsys):
    model = quantization.ImperativeQuantAware().quantize(layers())
    model(paddle.to_tensor(IMAGES))
    model.eval()
    paddle.jit.save(model, str(tmp_path / "m"), [paddle.static.InputSpec([None, 3, 8, 8])])
    config = fluid.core.AnalysisConfig(tmp_path)
    config.switch_ir_debug()
    (found,) = fluid.core.create_paddle_predictor(config).run([fluid.core.PaddleTensor(IMAGES)])
    assert "bn_fuse_pass: 1 changed" in capsys.readouterr().err
    np.testing.assert_allclose(
        found.as_ndarray(), model(paddle.to_tensor(IMAGES)).numpy(), atol=0.05
    )
