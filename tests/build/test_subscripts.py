"""Subscripts follow NumPy's rules in both modes, for reading and for assignment."""

import contextlib

import numpy as np
import paddle
import pytest
from paddle import fluid

CUBE = np.arange(24, dtype="float32").reshape(2, 3, 4)
S = np.s_
SUBSCRIPTS = [
    *(S[1], S[-1, 2], S[1, 2, 3], S[..., 1], S[:, None, 1:], S[None], S[:, 1:9], S[np.int64(1)]),
    *(S[::-1], S[:, ::-2, 1], S[..., 3:0:-1], S[1, 2, None, 3]),
    *(S[[1, 0]], S[:, [2, -3]], S[[0, 1], [2, 1]], S[[0, 1], :, [3, 1]], S[:, [[0], [2]], [1, 3]]),
    *(S[0, :, [1, 2]], S[:, 1, [1, 2]], S[1, ..., [0, 3]], S[:, [0, 1], None, 2], S[[1]]),
    *(S[CUBE > 20], S[[True, False]], S[:, CUBE[0] > 8], S[CUBE[..., 0] > 4, 1:3]),
]


@pytest.fixture(params=["static", "imperative"])
def value(request, exe):
    is_static = request.param == "static"
    with contextlib.nullcontext() if is_static else fluid.dygraph.guard():
        yield lambda x: exe.run(fetch_list=[x])[0] if is_static else x.numpy()


@pytest.mark.parametrize("item", SUBSCRIPTS, ids=lambda item: " ".join(repr(item).split())[:50])
def test_a_subscript_reads_and_writes_as_in_numpy(item, value):
    x, expected = paddle.assign(CUBE), CUBE.copy()
    part = np.atleast_1d(CUBE[item])
    read = x[item]
    np.testing.assert_array_equal(value(read), part, strict=True)
    x[item] = -part
    expected[item] *= -1
    np.testing.assert_array_equal(value(x), expected)
    x[item] = 7
    expected[item] = 7
    np.testing.assert_array_equal(value(x), expected)


def test_a_tensor_of_one_integer_counts_as_an_integer(value):
    x, one = paddle.assign(CUBE), paddle.full([1], 1, "int64")
    np.testing.assert_array_equal(value(x[one, one:]), CUBE[1, 1:], strict=True)
