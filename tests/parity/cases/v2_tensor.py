"""The tensor functions of Paddle 2.2. Each row's name starts with the function that it tests."""

import functools

import numpy as np
import paddle

from parity import reasons
from parity.case import Case, given, integers, normal, uniform

X = normal(3, 4)
CUBE = normal(2, 3, 4)
UNIT = uniform(3, 4)
SQUARE = given([[4, 1, 0.5], [1, 3, 0.2], [0.5, 0.2, 2]])
TIES = given([[1, 3, 3, 0], [2, 2, 0, 0]])
ODD = given([1, np.inf, np.nan, -2])
GAPS = given([[1, np.nan, 3], [4, 5, 7]])
BITS = integers(4, low=-9, high=9)
FLAGS = integers(3, 4, high=2, dtype="bool")
COMPLEX = given([1 + 2j, -3j], "complex64")

CASES = {}


def longs(*values):
    return given(values, "int64")


def row(name, function=None, grad=True, shapes=True, **arguments):
    def named(**given):
        return functools.reduce(getattr, name.partition("-")[0].split("."), paddle)(**given)

    # Paddle 2 numbers its variables differently from one release to the next.
    CASES[name] = Case(function or named, **arguments).but(
        grad=grad, shapes=shapes, names=reasons.LATER_NAMES
    )


for name in [
    "abs",
    "acos",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "ceil",
    "clone",
    "cos",
    "cosh",
    "deg2rad",
    "digamma",
    "erf",
    "erfinv",
    "exp",
    "expm1",
    "floor",
    "lgamma",
    "log",
    "log10",
    "log1p",
    "log2",
    "logit",
    "neg",
    "rad2deg",
    "reciprocal",
    "round",
    "rsqrt",
    "sign",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "stanh",
    "tan",
    "tanh",
    "tril",
    "triu",
    "flatten",
    "diagonal",
    "trace",
    "numel",
    "ones_like",
    "zeros_like",
    "is_empty",
]:
    row(name, x=UNIT)
for name in ["add", "subtract", "multiply", "divide", "maximum", "minimum", "fmax", "fmin", "pow"]:
    row(name, x=uniform(2, 3, 4), y=uniform(3, 1))
for name in ["equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal"]:
    row(name, x=TIES, y=given([1, 2, 3, 0]))
for name in ["remainder", "mod", "floor_mod", "bitwise_and", "bitwise_or", "bitwise_xor"]:
    row(name, x=longs(7, -7, 7, -7), y=longs(2, 2, -2, -2))
for name in ["logical_and", "logical_or", "logical_xor"]:
    row(name, x=FLAGS, y=FLAGS)
for name in ["isfinite", "isinf", "isnan"]:
    row(name, x=ODD)
for name in ["real", "imag", "angle", "conj"]:
    row(name, x=COMPLEX, grad=False)
row("floor_divide", x=longs(7, -7, 6), y=longs(2, -2, -2))  # 2.6 no longer rounds towards zero.
row("abs-complex", x=COMPLEX, grad=False)
row("acosh", x=uniform(3, low=1.5, high=3))
row("trunc", input=X)
row("atan2", x=X, y=X)
row("bitwise_not", x=BITS)
row("logical_not", x=FLAGS)
row("equal-number", x=TIES, y=2)
row("pow-number", x=UNIT, y=2.5)
row("scale", x=X, scale=2.0, bias=1.0, bias_after_scale=False)
row("clip", x=X, min=-0.5, max=0.2)
row("clip-tensor", x=X, min=given([0.1]).but(grad=False))
row("lerp", x=X, y=X, weight=0.3)
row("increment", x=given([2]).but(grad=False), value=3.0)
row("add_n", inputs=[X, X])
row("allclose", x=X, y=X, atol=9.0)
row("isclose", x=X, y=X, rtol=0.5, atol=0.5)
row("equal_all", x=TIES, y=TIES)

for name in ["sum", "mean", "max", "min", "prod", "logsumexp", "var", "std"]:
    row(name, x=CUBE)
    row(name + "-axes", x=CUBE.batched(), axis=[0, -1], keepdim=True)
for name in ["max", "min", "amax", "amin", "count_nonzero"]:
    row(name + "-ties", x=TIES, axis=1)
for name in "all", "any":
    row(name, x=FLAGS, axis=0)
for name in "nansum", "nanmean":
    row(name, x=GAPS, axis=1, grad=False)
row("sum-bool", x=FLAGS, axis=1)
row("sum-dtype", x=X, dtype="float64")
row("var-biased", x=X, axis=1, unbiased=False)
row("median", x=X, axis=1)
row("median-all", x=normal(3, 3), keepdim=True)
row("cumsum", x=X)
row("cumsum-axis", x=BITS, axis=0, dtype="float32")
row("cumprod", x=X, dim=1)
row("diff", x=X, axis=0, prepend=normal(1, 4))

row("zeros", shape=[2, 3])
row("ones", shape=[2], dtype="int32")
row("full", shape=[given([2], "int32"), 3], fill_value=1.5)
row("full_like", x=X, fill_value=7, dtype="int64")
row("empty", lambda: paddle.shape(paddle.empty([2, 3])))
row("empty_like", lambda x: paddle.shape(paddle.empty_like(x)), x=X)
row("arange", start=5)
row("arange-fractions", start=1, end=2, step=0.25, dtype="float32", shapes=reasons.KNOWN_OTHERWISE)
row("linspace", start=0, stop=1, num=5)
row("eye", num_rows=2, num_columns=3)
row("meshgrid", lambda x, y: paddle.meshgrid(x, y), x=normal(2), y=normal(3))
row("diag", x=normal(3), offset=1, padding_value=7, grad=False)
row("diagflat", x=X, offset=-1, grad=False)
row("assign", x=np.array([[1, 2]], "int64"))
row("cast", x=X, dtype="float64")
row("shape", input=CUBE)
row("rank", input=CUBE)

row("reshape", x=CUBE, shape=[0, -1])
row("reshape-computed", lambda x: paddle.reshape(x, [2, paddle.shape(x)[-1] // 2, 6]), x=CUBE)
row("flatten-some", x=CUBE.batched(), start_axis=1)
row("squeeze", x=normal(1, 3, 1), axis=-1)
row("unsqueeze", x=X, axis=[0, -1])
row("transpose", x=CUBE, perm=[2, 0, 1])
row("t", input=X)
row("moveaxis", x=CUBE, source=[0, 1], destination=[2, 0])
row("concat", x=[X, X], axis=-1)
row("stack", x=[X, X], axis=1)
row("split", x=X, num_or_sections=[1, -1])
row("chunk", x=X, chunks=2, axis=1)
row("unbind", input=CUBE, axis=1)
row("unstack", x=CUBE, axis=-1)
row("slice", input=CUBE, axes=[1, 2], starts=[1, -3], ends=[9, 3])
row("strided_slice", x=CUBE, axes=[2], starts=[3], ends=[0], strides=[-2])
row("crop", x=X, shape=[2, 2], offsets=[1, 1])
row("expand", x=normal(3, 1), shape=[2, 3, 4])
row("broadcast_to", x=normal(3, 1), shape=[-1, 2])
row("expand_as", x=normal(3, 1), y=CUBE.but(grad=False))
row("tile", x=X, repeat_times=[2, 1, 2])
row("repeat_interleave", x=X, repeats=2)
row("broadcast_tensors", input=[normal(3, 1), normal(1, 2)])
row("broadcast_shape", lambda: paddle.zeros(paddle.broadcast_shape([2, 1, 3], [4, 1])))
row("flip", x=CUBE, axis=[0, 2])
row("reverse", x=X, axis=1)
row("roll", x=X, shifts=5)
for turns in 1, 2, -1:
    row(f"rot90-{turns}", x=CUBE, k=turns, axes=[2, 0])

row("gather", x=X, index=longs(2, 2, 0))
row("gather-axis", x=X, index=longs(3, 0), axis=1, grad=False)
row("gather_nd", x=CUBE, index=longs([1, 2], [0, 0]))
row("index_select", x=X, index=longs(3, 3, 0), axis=1)
row("index_sample", x=X, index=integers(3, 2, high=4))
row("index_add", x=X, index=longs(0, 0), axis=1, value=normal(3, 2))
row("masked_select", x=X, mask=FLAGS)
row("multiplex", inputs=[X, X], index=given([[1], [0], [1]], "int32"))
row("scatter", x=X, index=longs(2, 0), updates=normal(2, 4))
row("scatter_nd", index=longs([1], [1]), updates=normal(2, 4), shape=[3, 4])
row("scatter_nd_add", x=X, index=longs([1, 2], [1, 2]), updates=normal(2))
row("shard_index", input=longs([16], [1]), index_num=20, nshards=2, shard_id=0)
row("take_along_axis", arr=X, indices=longs([3, 0]), axis=1)
row("put_along_axis", arr=X, indices=longs([0], [3], [1]), values=normal(1), axis=1, grad=False)

for name in "argmax", "argmin":
    row(name, x=CUBE)
    row(name + "-axis", x=TIES, axis=1, keepdim=True, dtype="int32")
row("sort", x=CUBE, axis=1, descending=True)
row("argsort", x=CUBE)
row("topk", x=CUBE, k=2, axis=1, largest=False)
row("kthvalue", x=X, k=2)
row("searchsorted", sorted_sequence=given([0, 2, 2, 3]), values=TIES, right=True)
row("nonzero", x=TIES)
row("nonzero-tuple", x=TIES, as_tuple=True)
row("where", condition=FLAGS, x=X, y=normal(4))
row("unique", x=longs(5, 3, 3, 1, 5), return_index=True, return_inverse=True, return_counts=True)
row("unique-rows", x=longs([2, 1], [0, 3], [2, 1]), axis=0)
row("unique_consecutive", x=longs(5, 3, 3, 5), return_inverse=True, return_counts=True)
row("bincount", x=integers(6), minlength=7)
row("histogram", input=TIES, bins=3, min=0, max=3)

row("matmul", x=CUBE, y=X, transpose_y=True)
row("mm", input=X, mat2=normal(4, 2))
row("bmm", x=CUBE, y=normal(2, 4, 2))
row("mv", x=X, vec=normal(4))
row("dot", x=normal(4), y=normal(4))
row("addmm", input=normal(3, 2), x=X, y=normal(4, 2), beta=0.5, alpha=-2.0)
row("kron", x=normal(2, 2), y=X)
row("cross", x=X, y=X)
row("outer", x=normal(3), y=normal(2))
row("inner", x=CUBE, y=X)
row("einsum", lambda x, y: paddle.einsum("bij,ik->bjk", x, y), x=CUBE, y=X)
row("tensordot", x=CUBE, y=normal(3, 4, 2))
row("tensordot-pair", x=CUBE, y=normal(4, 5, 2), axes=[[0, 2], [2, 0]])
row("dist", x=X, y=X, p=3)
row("norm", x=CUBE)
for order in "fro", 1, np.inf:
    row(f"norm-vector-{order}", x=CUBE, p=order, axis=1, keepdim=True)
    row(f"norm-matrix-{order}", x=CUBE, p=order, axis=[1, 2])
row("inverse", x=SQUARE)
row("cholesky", x=SQUARE, grad=False)

row("linalg.inv", x=SQUARE)
row("linalg.det", x=normal(2, 3, 3), shapes=reasons.MISDECLARED)
row("linalg.slogdet", x=normal(2, 3, 3), grad=False, shapes=reasons.MISDECLARED)
row("linalg.matrix_power", x=SQUARE, n=3)
row("linalg.matrix_rank", x=SQUARE, tol=2.0)
row("linalg.multi_dot", x=[X, normal(4, 2), normal(2, 3)])
row("linalg.solve", x=SQUARE, y=X)
row("linalg.triangular_solve", x=SQUARE, y=X, upper=False)
row("linalg.cholesky_solve", x=X, y=SQUARE, grad=False)
row("linalg.qr", x=SQUARE)
row("linalg.eigvalsh", x=SQUARE, grad=False)
row("linalg.pinv", x=X, grad=False)
# The signs of singular vectors and eigenvectors are free, and so is the order of eigenvalues.
row("linalg.svd", lambda x: [part.abs() for part in paddle.linalg.svd(x)], x=X, grad=False)
row("linalg.eigh", lambda x: [part.abs() for part in paddle.linalg.eigh(x)], x=SQUARE, grad=False)
row("linalg.eig", lambda x: paddle.linalg.eig(x)[0].real().sort(), x=SQUARE, grad=False)
row("linalg.eigvals", lambda x: paddle.linalg.eigvals(x).real().sort(), x=SQUARE, grad=False)
for order in None, "fro", "nuc", -1, np.inf:
    row(f"linalg.cond-{order}", x=SQUARE, p=order, grad=False)

row("methods", lambda x: x.t().reshape([2, 6]).exp().sum(1).unsqueeze(0).T, x=X)
row("methods-logic", lambda x, y: [x & y, x | y, x ^ y, ~x], x=FLAGS, y=FLAGS)
row("subscript-list", lambda x: x[:, [2, 0]], x=CUBE)
row("subscript-lists", lambda x, i, j: x[i, j], x=CUBE, i=longs(1, 0), j=longs(2, 2))
row("subscript-mask", lambda x, mask: x[mask], x=X, mask=FLAGS)
