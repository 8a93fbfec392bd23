import pickle

import numpy as np
import pytest
from fixtures.small_network import EXE, FEED, SAVES, build, state

from refluid import fluid
from refluid.errors import FeedError, FileError, MissingValueError, ProgramError, RefluidWarning
from refluid.formats.graph import parse_program, serialize_program
from refluid.io.models import read_model

LOADS = {
    "load_persistables": lambda path, main: fluid.io.load_persistables(EXE, path, main),
    "load": lambda path, main: fluid.load(main, path),
}
each_save = pytest.mark.parametrize("save", SAVES.values(), ids=SAVES)
each_load = pytest.mark.parametrize("load", LOADS.values(), ids=LOADS)


@each_save
@each_load
def test_any_load_reads_any_save_and_optimizer_state_may_be_absent(save, load, tmp_path):
    main, out = build()
    save(tmp_path / "saved", main, out)
    saved, (training, _) = state(main), build(train=True)
    fresh = state(training)
    with pytest.warns(RefluidWarning, match=r"body_w_velocity_0.*start fresh"):
        load(tmp_path / "saved", training)
    np.testing.assert_equal(state(training), fresh | saved)


@each_save
def test_parameters_load_from_a_checkpoint_with_optimizer_state(save, tmp_path):
    main, out = build(train=True)
    save(tmp_path / "saved", main, out)
    saved, (again, _) = state(main), build(train=True)
    fluid.io.load_params(EXE, tmp_path / "saved", again)
    np.testing.assert_equal(state(again), saved)


@each_save
@each_load
def test_a_misfit_names_both_shapes_and_changes_nothing(save, load, tmp_path):
    save(tmp_path / "saved", *build(classes=41))
    main, _ = build(classes=23)
    before = state(main)
    with pytest.raises(FileError, match=r"(?s)saved.*head_w.*\[6, 41\].*\[6, 23\].*class count"):
        load(tmp_path / "saved", main)
    np.testing.assert_equal(state(main), before)


@pytest.mark.parametrize(
    ("kind", "saved_as", "wanted_as", "words"),
    [
        (
            "folder",
            "fc_0.w_0",
            "fc_1.w_0",
            r"`fc_1.w_0` is not there, but `fc_0.w_0` is.*unique_name",
        ),
        ("pickles", "body_w", "body_v", "but `body_w` is"),
        ("combined", "body_w", "stem_w", "renamed"),
    ],
)
def test_other_names_are_explained(kind, saved_as, wanted_as, words, tmp_path):
    SAVES[kind](tmp_path / "saved", *build(first=saved_as))
    with pytest.raises(FileError, match="(?s)" + words):
        fluid.io.load_params(EXE, tmp_path / "saved", build(first=wanted_as)[0])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"<!DOCTYPE html>", "web page"),
        (b"\x1f\x8b\x08", "unpack"),
        (bytes(14), "cut short"),
        (pickle.dumps([1]), "not a dict"),
    ],
)
def test_what_is_not_a_checkpoint_is_named(content, words, tmp_path):
    (tmp_path / "best.pdparams").write_bytes(content)
    with pytest.raises(FileError, match=f"best.pdparams.*{words}"):
        fluid.load(build()[0], tmp_path / "best")


def test_a_wrong_path_gives_the_nearest(tmp_path):
    main, out = build()
    SAVES["model"](tmp_path / "model", main, out)
    with pytest.raises(FileError, match="did you mean `model`"):
        fluid.io.load_inference_model(tmp_path / "modle", EXE)
    with pytest.raises(FileError, match="pass the folder"):
        fluid.io.load_inference_model(tmp_path, EXE)


def test_doubles_are_converted_with_a_warning():
    main, _ = build()
    with pytest.warns(RefluidWarning, match="precision"):
        fluid.set_program_state(main, {"head_w": np.ones((6, 3))})
    assert state(main)["head_w"].dtype == "float32"


@each_save
def test_program_state_is_a_dict_to_edit(save, tmp_path):
    main, out = build()
    save(tmp_path / "saved", main, out)
    saved = state(main)
    arrays = fluid.load_program_state(tmp_path / "saved", main.all_parameters())
    np.testing.assert_equal(arrays, saved)
    tuned, _ = build(classes=5)
    fresh = state(tuned)
    with pytest.warns(RefluidWarning, match="`other`"):
        fluid.set_program_state(tuned, {"body_w": arrays["body_w"], "other": arrays["head_w"]})
    np.testing.assert_equal(state(tuned), fresh | {"body_w": saved["body_w"]})


def test_a_models_files_are_found_by_content_or_given_in_memory(tmp_path):
    main, out = build(train=True)
    fluid.io.save_inference_model(tmp_path, "x", out, EXE, main, "a.bin", "b.bin")
    wanted = EXE.run(main.clone(for_test=True), FEED, [out])
    in_memory = (tmp_path / "a.bin").read_bytes(), fluid.io.save_params(EXE, None, main)
    for arguments in [(tmp_path, EXE), (tmp_path / "a.bin", EXE), (None, EXE, *in_memory)]:
        with fluid.scope_guard(fluid.Scope()):
            program, _, targets = fluid.io.load_inference_model(*arguments)
            np.testing.assert_allclose(EXE.run(program, FEED, targets), wanted, 1e-5)
    (tmp_path / "c.bin").write_bytes(in_memory[1])
    with pytest.raises(FileError, match="params_filename"):
        read_model(tmp_path)


def test_a_loaded_model_can_be_built_on_and_trained(tmp_path):
    SAVES["model"](tmp_path, *build())
    program, _, (out,) = fluid.io.load_inference_model(tmp_path, EXE)
    with fluid.program_guard(program, startup := fluid.Program()), fluid.unique_name.guard("new_"):
        loss = fluid.layers.mean(fluid.layers.fc(out, 1))
        fluid.optimizer.SGD(0.1).minimize(loss)
    EXE.run(startup)
    assert EXE.run(program, FEED, [loss])[0] > EXE.run(program, FEED, [loss])[0]


def test_a_model_that_could_never_run_is_not_saved(tmp_path):
    main, out = build()
    with pytest.raises(FeedError, match="`x`, which `feeded_var_names` leaves out"):
        fluid.io.save_inference_model(tmp_path, [], out, EXE, main)
    with pytest.raises(ProgramError, match="did you mean `x`"):
        fluid.io.save_inference_model(tmp_path, ["xs"], out, EXE, main)
    with pytest.raises(ProgramError, match="main_program"):
        fluid.io.save_inference_model(tmp_path, ["x"], out, EXE)
    with fluid.scope_guard(fluid.Scope()), pytest.raises(MissingValueError, match="startup"):
        fluid.io.save_inference_model(tmp_path, ["x"], out, EXE, main)
    assert not list(tmp_path.iterdir())


def test_saving_a_model_leaves_the_program_as_it_is(tmp_path):
    main, out = build()
    before = str(main)
    SAVES["model"](tmp_path, main, out)
    assert str(main) == before


def test_operators_save_and_load_but_not_from_a_saved_graph(tmp_path):
    block, path = fluid.default_main_program().global_block(), str(tmp_path / "x")
    block.append_op("save", {"X": fluid.data("x", [2, 4])}, {}, {"file_path": path})
    loaded = block.create_var(name="loaded", shape=[2, 4], dtype="float16")
    fluid.layers.load(loaded, path, load_as_fp16=True)
    with pytest.raises(FileError, match="came from a saved graph"):
        EXE.run(parse_program(serialize_program(block.program)), FEED, ["loaded"])
    assert not list(tmp_path.iterdir())
    (found,) = EXE.run(feed=FEED, fetch_list=[loaded])
    assert found.dtype == "float16" and (found == FEED["x"]).all()


def test_resuming_from_weights_does_not_want_a_persistable_input(exe, tmp_path):
    x = fluid.data("x", [None, 2])
    x.persistable = True
    fluid.optimizer.Momentum(0.1, 0.9).minimize(fluid.layers.mean(fluid.layers.fc(x, 1)))
    exe.run(fluid.default_startup_program())
    fluid.io.save_params(exe, tmp_path, filename="weights")
    with pytest.warns(UserWarning, match="start fresh"):
        fluid.io.load_persistables(exe, tmp_path, filename="weights")
