import argparse
import collections
import datetime
import fractions
import functools
import io
import itertools
import pathlib
import pickle
import pickletools
import tracemalloc
import types

import numpy as np
import pytest

from refluid.errors import ArgumentError, FileError
from refluid.formats.pickles import read_pickle
from refluid.formats.pickling import write_pickle
from refluid.formats.state_dicts import parse_object, read_object, split_state, write_state_dict

ARRAY = np.arange(6, dtype="float32").reshape(2, 3)


class Calls:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("protocol", range(6))
def test_numpys_own_pickles_load(protocol):
    state = collections.OrderedDict(
        c=ARRAY,
        f=ARRAY.T,
        mixed=np.arange(24).reshape(2, 3, 4).transpose(2, 0, 1),
        big=ARRAY.astype(">f8"),
        none=ARRAY[:0],
        rate=np.float64(0.5),
        n=[1, "a"],
    )
    found = read_pickle(pickle.dumps(state, protocol), "it")
    np.testing.assert_equal(found, state)
    assert found["c"].flags.writeable and found["big"].dtype.isnative


def test_python_2s_text_protocol_loads():
    data = (
        b"(dp0\nS'w'\np1\ncnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n(I0\ntS'b'\ntR"
        b"(I1\n(I1\ntcnumpy\ndtype\n(S'f4'\nI0\nI1\ntR(I3\nS'<'\nNNNI-1\nI-1\nI0\ntbI00\n"
        b"S'\\x00\\x00\\x80?'\ntbs."
    )
    assert read_pickle(data, "it")["w"].tolist() == [1.0]


def test_written_pickles_name_only_what_old_numpy_has():
    write_pickle({"w": ARRAY, "rate": np.float32(0.5)}, file := io.BytesIO())
    named = {arg for op, arg, _ in pickletools.genops(file.getvalue()) if op.name == "GLOBAL"}
    assert named == {"numpy ndarray", "numpy dtype", "_codecs encode"}
    np.testing.assert_equal(pickle.loads(file.getvalue()), {"w": ARRAY, "rate": 0.5})


@pytest.mark.parametrize(
    "call", [lambda p: (open, (p, "w")), lambda p: (eval, (f"open({p!r}, 'w')",))]
)
def test_nothing_that_a_pickle_names_is_called(call, tmp_path):
    marker = tmp_path / "marker"
    with pytest.raises(FileError, match=r"asks for `.*(open|eval)`"):
        read_pickle(pickle.dumps({"w": Calls(*call(str(marker)))}, 2), "it")
    assert not marker.exists()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (pickle.dumps(np.array([None])), "Python objects"),
        (
            pickle.dumps(Calls(np.ndarray, (0,), (1, (2**40,), ARRAY.dtype, False, b"1234"))),
            "4 bytes",
        ),
        (b"\x80\x02N" + b"\x85" * 5000 + b".", "nesting"),
        (b"\x80\x02}N" + b"2\x86" * 60 + b"Ns.", "a key"),
        (b"\x80\x05\x96" + (2**50).to_bytes(8, "little"), "cut short"),
        (pickle.dumps([Calls(tuple, shared) for shared in [([0] * 5000,)] * 500]), "its own size"),
        (pickle.dumps(functools.reduce(lambda a, _: [a, a], range(40), [])), "shared part"),
        (pickle.dumps([np.zeros(10**5)] * 10**4), "shared part"),
        (pickle.dumps(list(itertools.accumulate(range(99), lambda a, _: [a]))), "nesting"),
        (b"\x80\x02" + b"(" * 10**7, "nesting"),
    ],
    ids=[
        "objects",
        "huge shape",
        "deep",
        "self-similar key",
        "huge bytes",
        "repeated copies",
        "lists that share lists",
        "one array many times",
        "deep by sharing",
        "deep marks",
    ],
)
def test_a_pickle_cannot_ask_for_unbounded_work(data, words):
    with pytest.raises(FileError, match=words):
        read_pickle(data, "it")


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_what_is_written_is_read_by_us_and_by_pickle(protocol):
    state = {
        "options": argparse.Namespace(rate=0.1, out=pathlib.Path("a/b"), mean=[1, 2]),
        "more": types.SimpleNamespace(when=datetime.datetime(2020, 1, 2), seen={1, "a"}),
        "arrays": [ARRAY.T, ARRAY[:0], np.array(-2.5), np.array(["né"]), np.arange(2**18)[::-1]],
        (np.int64(1), "a"): [b"", b"\xff", 1j, None, frozenset([2]), np.dtype("int8")],
    }
    write_pickle(state, file := io.BytesIO(), protocol)
    np.testing.assert_equal(pickle.loads(file.getvalue()), state)
    np.testing.assert_equal(read_pickle(file.getvalue(), "it"), state)


@pytest.mark.parametrize(
    "value",
    [
        fractions.Fraction(1, 2),
        np.array([None]),
        np.array(["2020"], "datetime64"),
        print,
        {((1,),): 2},
        argparse.Namespace(activation=np.tanh),
        functools.reduce(lambda inner, _: [inner], range(70), 0),
    ],
)
def test_what_could_not_be_read_is_not_written(value):
    with pytest.raises(FileError):
        read_pickle(pickle.dumps({"it": value}), "it")
    with pytest.raises(ArgumentError, match="could not be loaded again"):
        write_pickle({"it": value}, io.BytesIO())


@pytest.mark.parametrize("protocol", [2, 4])
def test_writing_copies_no_array(protocol, tmp_path):
    table = np.full((2**11, 2**12), -1.1, "float32")
    tracemalloc.start()
    with (tmp_path / "table").open("wb") as file:
        write_pickle({"rows": table, "columns": table.T}, file, protocol)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < table.nbytes / 4


def test_paddle_2s_sliced_arrays_are_joined():
    table = {"w": {"OriginShape": (2, 3), "slices": ["w@@.0", "w@@.1"]}}
    data = pickle.dumps({"w@@.0": ARRAY[0], "w@@.1": ARRAY[1], "UnpackBigParamInfor@@": table})
    np.testing.assert_equal(parse_object(data, "it"), {"w": ARRAY})


def test_a_state_dict_keeps_its_names(tmp_path):
    write_state_dict(tmp_path / "layer.pdparams", {"weight": ARRAY}, {"weight": "linear_0.w_0"})
    found = split_state(read_object(tmp_path / "layer.pdparams"), "it")
    np.testing.assert_equal(found, ({"weight": ARRAY}, {"weight": "linear_0.w_0"}))
