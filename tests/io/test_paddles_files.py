"""Files that real Paddle saved, and files of refluid's that real Paddle was seen to load."""

import json
import pathlib

import numpy as np
import pytest
from fixtures import fluid_files, paddle2_pooling

from refluid import fluid
from refluid.formats.graph import parse_program, read_graph, runnable, serialize_program
from refluid.formats.state_dicts import is_named_array, read_object, split_state
from refluid.io.inference import load_prefixed_model, save_prefixed_model
from refluid.io.models import fetch_names

FIXTURES = pathlib.Path(fluid_files.__file__).parent
FLUID, PADDLE_2 = FIXTURES / "paddle-1.8.5", FIXTURES / "paddle-2.6.2"


def expected(folder):
    return json.loads((folder / "expected.json").read_text())


@pytest.mark.parametrize("writer", ["paddle-1.8.5", "refluid"])
def test_all_four_kinds_load_and_give_the_same_numbers(writer):
    fluid_files.check(str(FIXTURES / writer))


def test_refluid_writes_the_files_that_paddle_writes(tmp_path):
    with fluid_files.network() as (exe, main, testing, scores, _):
        fluid.load(main, FLUID / "checkpoint")
        fluid.io.save_persistables(exe, tmp_path / "variables")
        fluid.io.save_persistables(exe, tmp_path, filename="combined")
        names = fluid.io.save_inference_model(
            tmp_path / "model", list(fluid_files.FEED), scores, exe, testing, None, "params"
        )
        fluid.save(main, tmp_path / "checkpoint")
    for theirs in [FLUID / "combined", FLUID / "model/params", *FLUID.glob("variables/*")]:
        assert (tmp_path / theirs.relative_to(FLUID)).read_bytes() == theirs.read_bytes()
    for name in ("checkpoint.pdparams", "checkpoint.pdopt"):
        np.testing.assert_equal(read_object(tmp_path / name), read_object(FLUID / name))
    assert names == [
        target.name for target in fluid.io.load_inference_model(FLUID / "model", exe)[2]
    ]


def test_a_training_program_that_paddle_saved_trains_on(exe):
    program = parse_program((FLUID / "checkpoint.pdmodel").read_bytes())
    assert [op.type for op in program.block(0).ops if "grad" in op.type] == ["backward_grad"]
    fluid.load(program, FLUID / "checkpoint", exe)
    losses = fluid_files.losses(exe, program, expected(FLUID)["loss"])
    np.testing.assert_allclose(losses, expected(FLUID)["losses"], 1e-4)


def test_a_gradient_clipped_on_its_way_back_is_not_guessed_at():
    program = read_graph((FLUID / "checkpoint.pdmodel").read_bytes()).program
    block = program.global_block()
    first = next(op for op in block.ops if op.type == "mean_grad")
    gradient = first.output_arg_names
    block._insert_op(
        first.idx + 1, "clip", {"X": gradient}, {"Out": gradient}, {"min": 0, "max": 1}
    )
    assert "mean_grad" in [op.type for op in parse_program(serialize_program(program)).block(0).ops]


def test_paddle_2s_scalars_and_variable_attributes_run(exe, tmp_path):
    feed = {"x": np.arange(24, dtype="float32").reshape(2, 3, 4), "axis": np.array([2])}
    program, names, targets = load_prefixed_model(PADDLE_2 / "model", exe)
    inputs = [program.global_block().var(name) for name in names]
    save_prefixed_model(tmp_path / "again", inputs, targets, exe, program=program)
    for prefix in (PADDLE_2 / "model", tmp_path / "again"):
        program, names, targets = load_prefixed_model(prefix, exe)
        assert names == ["x", "axis"]
        for got, wanted in zip(
            exe.run(program, feed, targets), expected(PADDLE_2)["results"], strict=True
        ):
            assert got.shape == np.shape(wanted)
            np.testing.assert_allclose(got, wanted, 1e-5)


def test_paddle_2s_state_dicts_load():
    state, names = split_state(read_object(PADDLE_2 / "layer.pdparams"), "it")
    assert state["weight"].tolist() == expected(PADDLE_2)["weight"]
    assert names == {"weight": "linear_0.w_0", "bias": "linear_0.b_0"}
    nested = read_object(PADDLE_2 / "nested.pdparams")
    assert nested["epoch"] == 3 and is_named_array(nested["tensors"][0])


def test_a_layers_state_dict_loads_into_a_program_by_its_variables_names():
    fluid.layers.create_parameter([3, 2], "float32", attr="linear_0.w_0")
    fluid.load(fluid.default_main_program(), PADDLE_2 / "layer")
    weight = fluid.global_scope().find_var("linear_0.w_0").get_tensor()
    assert np.array(weight).tolist() == expected(PADDLE_2)["weight"]


@pytest.mark.parametrize("way", ["built", "loaded", "open sizes", "predicted"])
def test_paddle_2s_averages_count_nothing_past_the_padding(exe, way):
    feed = paddle2_pooling.FEED
    if way == "built":
        results = paddle2_pooling.averages(fluid.data("x", [None, 2, 6, 6]))
        results = exe.run(feed=feed, fetch_list=results)
    elif way == "loaded":
        program, _, targets = load_prefixed_model(PADDLE_2 / "pooling", exe)
        results = exe.run(program, feed, targets)
    elif way == "open sizes":
        graph = read_graph((PADDLE_2 / "pooling.pdmodel").read_bytes())
        x = graph.program.global_block().var("x")
        x.spec = x.spec.with_shape([None, 2, None, None])
        program = runnable(graph)
        results = exe.run(program, feed, fetch_names(program))
    else:
        config = fluid.core.AnalysisConfig(str(PADDLE_2 / "pooling.pdmodel"), "")
        predictor = fluid.core.create_paddle_predictor(config)
        results = [t.as_ndarray() for t in predictor.run([fluid.core.PaddleTensor(feed["x"])])]
    wanted = json.loads((PADDLE_2 / "pooling.json").read_text())
    for got, want in zip(results, wanted, strict=True):
        np.testing.assert_allclose(got, want, 1e-5)


def test_fluids_average_keeps_its_divisor_in_a_file_of_paddle_2s(exe, tmp_path):
    x = fluid.data("x", [1, 1, 4, 4])
    y = fluid.layers.pool2d(x, 3, "avg", 2, ceil_mode=True, exclusive=False)
    save_prefixed_model(tmp_path / "model", [x], [y], exe)
    program, _, targets = load_prefixed_model(tmp_path / "model", exe)
    (got,) = exe.run(program, {"x": np.ones((1, 1, 4, 4), "float32")}, targets)
    np.testing.assert_allclose(got[0, 0], np.array([[9, 6], [6, 4]]) / 9, 1e-6)
