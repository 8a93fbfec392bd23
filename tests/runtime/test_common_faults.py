"""Faults that users of Fluid reported, each met in more than one way."""

import gc
import os
import weakref

import numpy as np
import pytest

from refluid import fluid
from refluid.errors import FileError, RangeError, ShapeError

layers, optimizers = fluid.layers, fluid.optimizer
FEED = {"petals": np.eye(4, dtype="float32"), "species": np.arange(4)[:, None]}
BAD_FEED = FEED | {"species": np.array([[0], [1], [2], [37]])}
OPTIMIZERS = {
    "lookahead": lambda: optimizers.LookaheadOptimizer(optimizers.SGD(0.1), 0.5, 2),
    "scheduled": lambda: optimizers.Lamb(layers.noam_decay(8, 4)),
}


def classifier(exe, optimizer=None, first="body"):
    petals, species = fluid.data("petals", [None, 4]), fluid.data("species", [None, 1], "int64")
    hidden = layers.batch_norm(layers.fc(petals, 5, name=first))
    loss = layers.mean(
        layers.softmax_with_cross_entropy(layers.fc(hidden, 12, name="head"), species)
    )
    if optimizer:
        OPTIMIZERS[optimizer]().minimize(loss)
    exe.run(fluid.default_startup_program())
    return hidden, loss


def saved(exe, folder, **names):
    hidden, loss = classifier(exe)
    fluid.io.save_inference_model(folder, list(FEED), [loss], exe, **names)
    return hidden


def state():
    names = [v.name for v in fluid.default_main_program().list_vars() if v.persistable]
    return {name: np.array(fluid.global_scope().find_var(name).get_tensor()) for name in names}


def in_parallel(loss, count):
    program = fluid.CompiledProgram(fluid.default_main_program())
    return program.with_data_parallel(loss.name, places=fluid.cpu_places(count))


@pytest.mark.parametrize("places", [1, 2])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_a_label_out_of_range_is_named_and_changes_nothing(exe, optimizer, places):
    _, loss = classifier(exe, optimizer)
    program = in_parallel(loss, places)
    exe.run(program, FEED, [loss])
    before = state()
    with pytest.raises(RangeError, match=r"37 in `species`.* 12 "):
        exe.run(program, BAD_FEED, [loss])
    np.testing.assert_equal(state(), before)


@pytest.mark.parametrize("engine", ["onnxruntime", "executor"])
def test_a_predictor_names_a_label_out_of_range(exe, tmp_path, monkeypatch, engine):
    monkeypatch.setenv("REFLUID_ENGINE", engine)
    saved(exe, tmp_path)
    predictor = fluid.core.create_paddle_predictor(fluid.core.AnalysisConfig(str(tmp_path)))
    with pytest.raises(RangeError, match="37 in `species`"):
        predictor.run([fluid.core.PaddleTensor(value) for value in BAD_FEED.values()])


def test_a_clone_for_test_made_after_minimize_changes_nothing(exe):
    _, loss = classifier(exe, "scheduled")
    before = state()
    exe.run(fluid.default_main_program().clone(for_test=True), FEED, [loss])
    np.testing.assert_equal(state(), before)


def test_a_last_batch_smaller_than_the_device_count_gives_the_mean_gradient(exe):
    weight = layers.create_parameter(
        [1], "float32", "w", fluid.ParamAttr("w", fluid.initializer.Constant(0))
    )
    loss = layers.mean(fluid.data("x", [None, 1]) * weight)
    optimizers.SGD(1.0).minimize(loss)
    exe.run(fluid.default_startup_program())
    exe.run(in_parallel(loss, 4), {"x": np.float32([[1], [2], [6]])}, [loss])
    np.testing.assert_allclose(state()["w"], [-3], 1e-6)


def test_a_value_for_each_channel_without_an_axis_is_told_of_it():
    with pytest.raises(ShapeError, match=r"(?s)`offset` \[11\].*axis=1"):
        layers.elementwise_add(fluid.data("maps", [None, 11, 7, 9]), fluid.data("offset", [11]))


def test_a_feed_that_differs_from_its_declaration_but_fits_is_taken_as_it_is(exe):
    total = layers.reduce_sum(layers.data("amounts", [5]))
    assert exe.run(feed={"amounts": np.array([[1e9, 1]])}, fetch_list=[total])[0] == 1e9 + 1


def test_an_inner_layer_of_a_loaded_model_can_be_fetched(exe, tmp_path):
    hidden = saved(exe, tmp_path)
    wanted = exe.run(fluid.default_main_program().clone(for_test=True), FEED, [hidden])
    program, _, _ = fluid.io.load_inference_model(tmp_path, exe)
    np.testing.assert_allclose(exe.run(program, FEED, [hidden.name]), wanted, 1e-5)


def test_a_plan_does_not_keep_a_program_that_its_reader_leads_back_to(exe):
    with fluid.program_guard(program := fluid.Program()):
        x = fluid.data("x", [1])
        loader = fluid.io.DataLoader.from_generator([x], 1, iterable=False)
    exe.run(program, {"x": np.float32([1])}, [x])
    dropped = weakref.ref(program)
    del program, x, loader
    gc.collect()
    assert dropped() is None


def test_an_executor_keeps_no_model_that_was_loaded_and_dropped(exe, tmp_path):
    saved(exe, tmp_path)
    with fluid.scope_guard(fluid.Scope()):
        program, _, targets = fluid.io.load_inference_model(tmp_path, exe)
        exe.run(program, FEED, targets)
    dropped = weakref.ref(program)
    del program, targets
    gc.collect()
    assert dropped() is None


@pytest.mark.parametrize(
    ("together", "file"), [(None, "head.w_0"), ("all", "all"), (None, "__model__")]
)
def test_a_file_cut_short_is_named(exe, tmp_path, together, file):
    saved(exe, tmp_path, params_filename=together)
    os.truncate(tmp_path / file, (tmp_path / file).stat().st_size // 2)
    with pytest.raises(FileError, match=file):
        fluid.io.load_inference_model(tmp_path, exe, params_filename=together)


def test_a_combined_file_in_another_order_is_named(exe, tmp_path):
    classifier(exe)
    fluid.io.save_params(exe, tmp_path, filename="all_weights")
    with fluid.program_guard(fluid.Program(), fluid.Program()), fluid.unique_name.guard():
        classifier(exe, first="stem")
        with pytest.raises(FileError, match=r"(?s)all_weights.*order"):
            fluid.io.load_params(exe, tmp_path, filename="all_weights")
