"""What toolkits and libraries take from Fluid, beyond its manual. The numbers are Paddle 1.8.5's."""

import copy
import struct

import numpy as np
import pytest

from refluid import fluid
from refluid.errors import RefluidWarning

layers = fluid.layers


def test_the_imperative_layers_stand_at_the_top_level_too():
    for name in ("Linear", "Embedding", "Conv2D", "BatchNorm", "GRUUnit", "Dropout"):
        assert getattr(fluid, name) is getattr(fluid.dygraph, name)


def test_a_weight_is_read_and_written_by_its_name(exe):
    from paddle.fluid.executor import _fetch_var, as_numpy

    layers.create_parameter([2], "float32", name="w")
    exe.run(fluid.default_startup_program())
    tensor = _fetch_var("w", return_numpy=False)
    tensor.set(np.float32([3, 4]), fluid.CPUPlace())
    tensor._set_float_element(0, tensor._get_float_element(1) + 1)
    assert _fetch_var("w").tolist() == as_numpy([tensor])[0].tolist() == [5, 4]


def test_a_script_may_say_for_a_while_what_counts_as_a_nest(monkeypatch):
    def holds_shapes(value):
        return isinstance(value, list) and not all(isinstance(item, int) for item in value)

    monkeypatch.setattr(layers.utils, "is_sequence", holds_shapes)
    assert layers.utils.map_structure(str, [[8], [2, 4]]) == ["[8]", "[2, 4]"]


def test_a_copy_of_the_name_counters_goes_on_counting():
    with fluid.unique_name.guard():
        fluid.unique_name.generate("fc")
        counters = copy.deepcopy(fluid.unique_name.generator)
    with fluid.unique_name.guard(counters):
        assert fluid.unique_name.generate("fc") == "fc_1"


def test_a_weight_files_header_is_read_by_hand(exe, tmp_path):
    from paddle.fluid.proto.framework_pb2 import VarType

    layers.create_parameter([3, 5], "float32", name="w")
    exe.run(fluid.default_startup_program())
    fluid.io.save_params(exe, str(tmp_path))
    stored, header = (tmp_path / "w").read_bytes(), VarType.TensorDesc()
    serialized = stored[20 : 20 + struct.unpack_from("<i", stored, 16)[0]]
    header.ParseFromString(serialized)
    assert (header.dims, header.data_type) == ([3, 5], VarType.FP32)
    assert header.SerializeToString() == serialized


def test_an_operator_is_written_through_desc(exe):
    x = fluid.data("x", [1]) * 3
    op = x.block.desc.append_op()
    op.set_type("square")
    op.set_input("X", [x.name])
    op.set_output("Out", [x.name])
    x.block.program.desc._set_version()
    fluid.core.save_op_compatible_info(x.block.program.desc)
    again = fluid.Program.parse_from_string(x.block.program.desc.serialize_to_string())
    assert exe.run(again, {"x": np.float32([2])}, [x.name]) == [36]


def test_a_parameter_that_is_set_through_a_property_is_saved_under_that_name_too(fluid_mode):
    class Holder(fluid.dygraph.Layer):
        weight = property(lambda self: self.inner, lambda self, new: setattr(self, "inner", new))

    holder = Holder()
    holder.weight = holder.create_parameter([1])
    assert list(holder.state_dict()) == ["inner", "weight"] and len(holder.parameters()) == 1


def test_a_saved_model_trains_further_as_a_layer(exe, tmp_path):
    y = layers.fc(
        fluid.data("x", [None, 1]), 1, param_attr=fluid.initializer.Constant(2), bias_attr=False
    )
    exe.run(fluid.default_startup_program())
    fluid.io.save_inference_model(str(tmp_path), ["x"], [y], exe, params_filename="weights")
    with fluid.dygraph.guard():
        runner = fluid.dygraph.StaticModelRunner(str(tmp_path), params_filename="weights")
        result = runner(np.float32([[3]]))
        result.backward()
        assert (result.numpy(), runner.parameters()[0].gradient()) == (6, 3)


def test_a_sampled_image_has_the_size_that_its_grid_was_given():
    grid = layers.affine_grid(fluid.data("theta", [None, 2, 3]), [2, 1, 6, 7])
    assert layers.grid_sampler(fluid.data("image", [None, 1, 8, 8]), grid).shape == (-1, 1, 6, 7)


def test_auc_reads_one_prediction_for_each_label():
    positive, metric = np.array([0.1, 0.9, 0.6, 0.4, 0.5]), fluid.metrics.Auc("auc")
    with pytest.warns(RefluidWarning, match="5 predictions for 4 labels"):
        metric.update(np.stack([1 - positive, positive], 1), np.array([0, 1, 0, 1]))
    assert metric.eval() == 0.75


def test_the_totals_for_click_rates_add_up_over_runs(exe):
    totals = fluid.contrib.layers.ctr_metric_bundle(*(fluid.data(n, [None, 1]) for n in "py"))
    exe.run(fluid.default_startup_program())
    for _ in range(2):
        found = exe.run(
            feed={"p": np.float32([[0], [0.5]]), "y": np.float32([[1], [0]])}, fetch_list=totals
        )
    each = [1.25, 1.5, 0.5, 0.5 + 1 / (1 + np.exp(-0.5)), 1, 2]
    np.testing.assert_allclose(np.ravel(found), np.multiply(each, 2), 1e-6)


def test_precision_and_recall_by_class_and_by_sample(exe):
    block = fluid.default_main_program().global_block()
    outputs = {
        n: block.create_var(name=n) for n in ("BatchMetrics", "AccumMetrics", "AccumStatesInfo")
    }
    inputs = {
        "MaxProbs": layers.ones([4, 1], "float32"),
        "Indices": layers.assign(np.int32([[0], [0], [1], [0]])),
        "Labels": layers.assign(np.int32([[0], [1], [1], [0]])),
        "StatesInfo": layers.ones([3, 4], "float32"),
    }
    block.append_op(
        type="precision_recall", inputs=inputs, outputs=outputs, attrs={"class_number": 3}
    )
    batch, total, counts = exe.run(fetch_list=list(outputs))
    np.testing.assert_allclose(batch, [8 / 9, 5 / 6, 80 / 93, 0.75, 0.75, 0.75], 1e-6)
    np.testing.assert_allclose(total[3:], [0.6] * 3, 1e-6)
    assert (counts - 1).tolist() == [[2, 1, 1, 0], [1, 0, 2, 1], [0, 0, 4, 0]]
