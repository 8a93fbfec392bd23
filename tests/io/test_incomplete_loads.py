"""A load that would go on to a wrong result is refused, and what its error advises works."""

import gc
import os
import pickle

import numpy as np
import pytest
from fixtures.small_network import EXE, FEED, SAVES, build, state

from refluid import fluid
from refluid.errors import ArgumentError, FileError, ProgramError, RefluidWarning
from refluid.ops.control import python

layers = fluid.layers


def value(name):
    return np.array(fluid.global_scope().find_var(name).get_tensor())


@pytest.mark.parametrize("lost", ["@LR_DECAY_COUNTER@", "w_moment2_0", "w_beta1_pow_acc_0"])
@pytest.mark.parametrize("layout", ["folder", "folder by fluid.load", "pickle"])
def test_part_of_the_optimizers_state_is_refused(lost, layout, tmp_path):
    loss = layers.mean(layers.fc(layers.ones([2, 3], "float32"), 1, param_attr="w"))
    fluid.optimizer.Adam(layers.piecewise_decay([2], [0.1, 0.001])).minimize(loss)
    EXE.run(fluid.default_startup_program())
    main, path, saved = fluid.default_main_program(), tmp_path / "saved", value("w")
    if layout == "pickle":
        fluid.save(main, path)
        moments = pickle.loads((tmp_path / "saved.pdopt").read_bytes())
        del moments[lost]
        (tmp_path / "saved.pdopt").write_bytes(pickle.dumps(moments))
    else:
        fluid.io.save_persistables(EXE, path)
        (path / lost).unlink()
    EXE.run()
    with pytest.raises(FileError, match=f"(?s)only part.*{lost}.*load_params"):
        fluid.io.load_persistables(EXE, path) if layout == "folder" else fluid.load(main, path)
    assert (value("w") != saved).all()
    fluid.io.load_params(EXE, path)
    np.testing.assert_equal(value("w"), saved)


def test_a_load_or_a_save_that_would_do_nothing_is_refused(tmp_path):
    def load_what_exists(path):
        fluid.io.load_vars(EXE, path, main, predicate=lambda v: os.path.exists(f"{path}/{v.name}"))

    main, _ = build()
    with pytest.warns(RefluidWarning, match="nothing was loaded"):
        load_what_exists(tmp_path)  # The first run of a script that resumes.
    with pytest.raises(FileError, match="does not exist"):
        load_what_exists(tmp_path / "pretraind")
    fluid.save(main, tmp_path / "weights")
    with pytest.raises(FileError, match=r"(?s)nothing would be loaded.*set_program_state"):
        load_what_exists(tmp_path)
    fluid.set_program_state(main, fluid.load_program_state(tmp_path))
    with pytest.raises(FileError, match="main_program"):
        fluid.io.load_params(EXE, tmp_path)
    with pytest.raises(ProgramError, match="main_program"):
        fluid.io.save_params(EXE, tmp_path)
    with pytest.raises(FileError, match="none of the program's"):
        fluid.set_program_state(main, {"other": np.ones(2)})
    with pytest.raises(ArgumentError, match="load_program_state"):
        fluid.set_program_state(main, "weights")


def test_one_array_under_two_names_becomes_two_weights(tmp_path):
    x = fluid.data("x", [None, 4])
    online = layers.fc(x, 2, param_attr="online", bias_attr=False)
    layers.fc(x, 2, param_attr=fluid.ParamAttr("target", trainable=False), bias_attr=False)
    fluid.optimizer.SGD(1.0).minimize(layers.mean(online))
    EXE.run(fluid.default_startup_program())
    shared = dict.fromkeys(["online", "target"], np.ones((4, 2), "float32"))
    (tmp_path / "agent.pdparams").write_bytes(pickle.dumps(shared))
    fluid.io.load_params(EXE, tmp_path / "agent")
    EXE.run(feed=FEED)
    assert (value("target") == 1).all() and (value("online") != 1).any()


def test_bits_of_bfloat16_are_converted_and_what_overflows_is_refused():
    main, _ = build()
    with pytest.warns(RefluidWarning, match="precision"):
        fluid.set_program_state(main, {"head_w": np.full((6, 3), 0x3FC0, "uint16")})
    assert (state(main)["head_w"] == 1.5).all()
    with pytest.raises(FileError, match="too large for float32"):
        fluid.set_program_state(main, {"head_w": np.full((6, 3), 1e300)})


def export(path, weight):
    with fluid.program_guard(fluid.Program(), fluid.Program()), fluid.scope_guard(fluid.Scope()):
        attr = fluid.ParamAttr("w", initializer=fluid.initializer.Constant(weight))
        out = layers.fc(fluid.data("x", [None, 1]), 1, param_attr=attr, bias_attr=False)
        EXE.run(fluid.default_startup_program())
        fluid.io.save_inference_model(path, ["x"], [out], EXE)
    return fluid.io.load_inference_model(path, EXE)


def answer(model, change=lambda program: program, **options):
    return EXE.run(change(model[0]), {"x": np.ones((1, 1), "float32")}, model[2], **options)[
        0
    ].item()


def test_models_with_the_same_names_keep_their_own_weights(tmp_path):
    models = [export(tmp_path / str(weight), weight) for weight in (1, 2, 3)]
    assert [answer(model) for model in models] == [1, 2, 3] and value("w") == 3
    assert answer(models[0], fluid.CompiledProgram) == answer(models[0], fluid.Program.clone) == 1
    assert answer(models[0], scope=fluid.global_scope().new_scope()) == 1
    fluid.save(models[1][0], tmp_path / "second")
    assert fluid.load_program_state(tmp_path / "second")["w"] == 2
    export(tmp_path / "1", 4)  # The same path again is a reload.
    assert [answer(model) for model in models] == [4, 2, 3]
    del models
    gc.collect()
    assert not fluid.global_scope()._kept


def double(rows):
    return np.array(rows) * 2


def negate(rows):
    return -np.array(rows)


def test_a_loaded_py_func_finds_its_function_by_name(tmp_path):
    def through(function):
        out = (
            fluid.default_main_program().current_block().create_var(dtype="float32", shape=[-1, 1])
        )
        return layers.py_func(function, x, out)

    x = fluid.data("x", [None, 1])
    fluid.io.save_inference_model(tmp_path, ["x"], [through(double)], EXE)
    assert answer(fluid.io.load_inference_model(tmp_path, EXE)) == 2
    python.FUNCTIONS[-1] = negate  # As in a process that has another py_func of that number.
    with pytest.raises(ProgramError, match=r"`double`.*py_func"):
        answer(fluid.io.load_inference_model(tmp_path, EXE))
    through(double)
    assert answer(fluid.io.load_inference_model(tmp_path, EXE)) == 2


def test_a_model_without_weights_loads_by_the_names_it_was_saved_with(tmp_path):
    out = fluid.data("x", [None, 1]) * 3
    fluid.io.save_inference_model(tmp_path, ["x"], [out], EXE, None, "graph", "weights")
    assert answer(fluid.io.load_inference_model(tmp_path, EXE, "graph", "weights")) == 3


def test_what_lies_in_a_models_place_is_named(tmp_path):
    main, out = build()
    fluid.io.save_inference_model(tmp_path / "model", ["x"], [out], EXE, main)
    (tmp_path / "model/head_w").unlink()
    with pytest.raises(FileError, match=r"(?s)head_w.*export the model again"):
        fluid.io.load_inference_model(tmp_path / "model", EXE)
    SAVES["pickles"](tmp_path / "best", main, out)
    (tmp_path / "best.pdmodel").unlink()
    for path in ("best.pdmodel", "best.pdparams", "best"):
        with pytest.raises(FileError, match=r"jit\.save"):
            fluid.io.load_inference_model(tmp_path / path, EXE)


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("out\frozen", "raw string"),
        ("out\0", "raw string"),
        ("out/frozen\n", "white space"),
        ("out/frozen ", "white space"),
        ("~/out/frozen", "expanduser"),
        pytest.param(
            "out\\frozen",
            "forward slashes",
            marks=pytest.mark.skipif(os.name == "nt", reason="valid"),
        ),
        ("https://example.invalid/frozen", "web address"),
    ],
)
def test_a_mistyped_path_is_explained(path, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    export("out/frozen", 1)
    with pytest.raises(FileError, match=words):
        fluid.io.load_inference_model(path, EXE)
