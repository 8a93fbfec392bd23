"""Arithmetic and tensor operators as Paddle 2 writes them into saved models."""

import numpy as np

from parity import reasons
from parity.case import Case, given, integers, normal, op, uniform

X = normal(3, 4)
CUBE = normal(2, 3, 4)
SQUARE = given([[4, 1, 0.5], [1, 3, 0.2], [0.5, 0.2, 2]])
TIES = given([[1, 3, 3, 0], [2, 2, 0, 0]])
ODD = given([1, np.inf, np.nan, -2])
BITS = integers(4, low=-9, high=9)
F, L, B = "float32", "int64", "bool"


def ints(*values):
    return given(values, "int32")


def longs(*values):
    return given(values, L)


CASES = {}


def row(name, attrs=None, outputs=F, grad=True, **slots):
    outputs = outputs if isinstance(outputs, dict) else {"Out": outputs}
    CASES[name] = Case(op(name.partition("-")[0], outputs, attrs), **slots).but(grad=grad)


for name in [
    "asinh",
    "atanh",
    "cosh",
    "digamma",
    "erfinv",
    "expm1",
    "lgamma",
    "log10",
    "log2",
    "silu",
    "sinh",
    "tan",
    "share_data",
]:
    row(name, X=uniform(2, 3), grad=name != "share_data")
for name in ["isnan_v2", "isinf_v2", "isfinite_v2"]:
    row(name, outputs=B, X=ODD)
for name in ["bitwise_and", "bitwise_or", "bitwise_xor"]:
    row(name, outputs=L, X=BITS, Y=BITS)
for name in ["elementwise_fmax", "elementwise_fmin"]:
    row(name, X=ODD, Y=normal(4), grad=False)
for name in ["reduce_amax", "reduce_amin"]:
    row(name, {"dim": [1]}, X=TIES)

row("acosh", X=uniform(3, low=1.5, high=3))
row("trunc", X=X)
row("celu", {"alpha": 0.5}, X=X)
row("logit", {"eps": 0.2}, X=uniform(2, 3))
row("softplus", {"beta": 2.0, "threshold": 1.0}, X=X)
row("log_softmax", {"axis": 1}, X=CUBE)
row("bitwise_not", outputs=L, X=BITS)
row("logical_and", outputs=B, X=TIES, Y=given([1, 0, 1, 1]))
row("atan2", X1=X, X2=X)
row("lerp", X=X, Y=X, Weight=uniform(1).but(grad=False))
row("clip", {"min": 0.0, "max": 5.0}, L, X=BITS)
row("reduce_sum", {"dim": [], "in_dtype": 0, "out_dtype": 3}, L, X=integers(3, 4, high=2, dtype=B))
row("frobenius_norm", {"dim": [1, 2], "keep_dim": True}, X=CUBE)
row("p_norm", {"porder": 3.0, "axis": 1, "keepdim": True}, X=CUBE)
row("p_norm-vector", {"porder": np.inf, "asvector": True}, X=CUBE)
row("logsumexp", {"axis": [0, 2]}, X=CUBE)
row("cumsum", {"flatten": True}, X=X)
row("cumprod", {"dim": 1}, X=X)
row("logcumsumexp", {"axis": 0, "reverse": True}, X=X)
row("isclose", {"rtol": "0.5", "atol": "0.5"}, B, Input=X, Other=X)
row("allclose", {"rtol": "0", "atol": "9"}, B, Input=X, Other=X)
row("equal_all", outputs=B, X=TIES, Y=TIES)

row("matmul_v2", {"trans_y": True}, X=normal(2, 1, 3, 4), Y=normal(3, 2, 4), grad=False)
row("matmul_v2-weight", {"trans_x": True}, X=CUBE.batched(), Y=X)
row("matmul_v2-vectors", {"trans_x": True}, X=normal(4), Y=normal(4))
row("mv", X=X, Vec=normal(4))
row("multi_dot", X=[X, normal(4, 2), normal(2, 3)])
row("trace", {"axis1": 0, "axis2": 2}, Input=CUBE)
row("inverse", outputs={"Output": F}, Input=SQUARE)
row("cholesky", {"upper": True}, X=SQUARE, grad=False)
row("cholesky_solve", X=X, Y=SQUARE, grad=False)
row("solve", X=SQUARE, Y=X)
row("triangular_solve", {"transpose": True}, X=SQUARE, Y=X)
row("matrix_power", {"n": -2}, X=SQUARE)
row("matrix_rank", outputs=L, X=given([[1, 2], [2, 4]]))
row("determinant", Input=normal(2, 3, 3))
row("slogdeterminant", Input=normal(2, 3, 3), grad=False)
row("qr", outputs={"Q": F, "R": F}, X=SQUARE)
row("svd", outputs={"U": None, "S": F, "VH": None}, X=X, grad=False)
for name in "eigh", "eigvalsh":
    row(name, outputs={"Eigenvalues": F, "Eigenvectors": None}, X=SQUARE, grad=False)

row("fill_any_like", {"value": 2.0, "dtype": 3}, L, X=X)
row(
    "flatten_contiguous_range",
    {"start_axis": 1, "stop_axis": -1},
    {"Out": F, "XShape": None},
    X=CUBE.batched(),
)
row("expand_v2", {"shape": [2, -1, 4]}, X=normal(3, 1))
row("expand_v2-list", {"shape": [-2, 4]}, X=normal(1, 4), expand_shapes_tensor=[ints(3), ints(4)])
row("expand_as_v2", {"target_shape": [2, 3, 4]}, X=normal(3, 1), Y=CUBE.but(grad=False))
row("tile", {"repeat_times": [2, 1, 2]}, X=X.batched())
row("tile-tensor", X=X, RepeatTimes=ints(2))
row("broadcast_tensors", outputs=[F, F], X=[normal(3, 1), normal(1, 2)])
row("repeat_interleave", {"Repeats": 2, "dim": 1}, X=X)
row("flip", {"axis": [1]}, X=X)
row("roll", {"shifts": [2]}, X=X)
row("roll-axis", {"axis": [1]}, X=X, ShiftsTensor=longs(-1))
row("diag_v2", {"offset": 1, "padding_value": 7.0}, X=normal(3))
row("diag_v2-matrix", {"offset": -1}, X=X)
row("diagonal", {"offset": 1, "axis1": 1, "axis2": 2}, Input=CUBE)
row("linspace", {"dtype": 3}, L, Start=longs(0), Stop=longs(10), Num=ints(4))
# Along a later axis, Paddle's gradient repeats that of the first row.
row("gather", {"axis": 1}, X=CUBE, Index=longs(2, 2, 0), grad=False)
row("gather-axis-tensor", X=CUBE, Index=longs(3, 0), Axis=ints(2), grad=False)
row("masked_select", outputs={"Y": F}, X=X, Mask=integers(3, 4, high=2, dtype=B))
row("take_along_axis", {"Axis": 1}, {"Result": F}, Input=X, Index=integers(3, 2, high=4))
row(
    "put_along_axis",
    {"Axis": 1, "Reduce": "add"},
    {"Result": F},
    Input=X,
    Index=longs([0], [3], [1]),
    Value=normal(3, 1),
    grad=False,
)
row("index_add", {"axis": 1}, X=X, Index=longs(0, 0), AddValue=normal(3, 2))
row(
    "set_value",
    {"axes": [1, 2], "starts": [1, 3], "ends": [2, 0], "steps": [1, -2], "decrease_axes": [1]},
    Input=CUBE,
    ValueTensor=normal(2, 2),
    grad=False,
)
row(
    "set_value-constant",
    {"axes": [1], "starts": [0], "ends": [3], "steps": [2], "values": [7.0], "shape": [1]},
    Input=X,
)
row("top_k_v2", {"k": 2, "axis": 1, "largest": False}, {"Out": F, "Indices": L}, X=CUBE)
row("arg_max", {"axis": 1, "keepdims": True, "dtype": 2}, "int32", X=CUBE)
row("arg_min", {"axis": 0, "flatten": True}, L, X=CUBE)
row("searchsorted", {"right": True}, L, SortedSequence=given([0, 2, 2, 3]), Values=TIES)
row(
    "unique",
    {"is_sorted": True, "return_index": True, "return_inverse": True, "return_counts": True},
    {"Out": L, "Indices": L, "Index": L, "Counts": L},
    X=longs(5, 3, 3, 1, 5),
)
row(
    "unique_consecutive",
    {"dtype": 3, "return_inverse": True, "return_counts": True},
    {"Out": L, "Index": L, "Counts": L},
    X=longs(5, 3, 3, 5),
)
row("bincount", {"minlength": 7}, L, X=integers(6))
row("histogram", {"bins": 3, "min": 0, "max": 3}, L, X=TIES)

# Paddle declares shapes for these that its own results do not have.
for name in ["determinant", "slogdeterminant", "matmul_v2", "expand_v2", "gather-axis-tensor"]:
    CASES[name].but(shapes=reasons.MISDECLARED)
