import collections
import io
import pickle
import pickletools

import numpy as np
import pytest

from refluid.errors import FileError
from refluid.formats.pickles import read_pickle, write_pickle
from refluid.formats.state_dicts import parse_object, read_state_dict, write_state_dict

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
        (b"\x80\x02}N" + b"2\x86" * 100 + b"Ns.", "a key"),
        (b"\x80\x05\x96" + (2**50).to_bytes(8, "little"), "cut short"),
        (pickle.dumps([Calls(tuple, shared) for shared in [([0] * 5000,)] * 500]), "its own size"),
    ],
    ids=["objects", "huge shape", "deep", "self-similar key", "huge bytes", "repeated copies"],
)
def test_a_pickle_cannot_ask_for_unbounded_work(data, words):
    with pytest.raises(FileError, match=words):
        read_pickle(data, "it")


def test_paddle_2s_sliced_arrays_are_joined():
    table = {"w": {"OriginShape": (2, 3), "slices": ["w@@.0", "w@@.1"]}}
    data = pickle.dumps({"w@@.0": ARRAY[0], "w@@.1": ARRAY[1], "UnpackBigParamInfor@@": table})
    np.testing.assert_equal(parse_object(data, "it"), {"w": ARRAY})


def test_a_state_dict_keeps_its_names(tmp_path):
    write_state_dict(tmp_path / "layer.pdparams", {"weight": ARRAY}, {"weight": "linear_0.w_0"})
    found = read_state_dict(tmp_path / "layer.pdparams")
    np.testing.assert_equal(found, ({"weight": ARRAY}, {"weight": "linear_0.w_0"}))
