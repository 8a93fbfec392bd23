"""Making tensors, reshaping them, and moving their elements about."""

import numpy as np

from parity import reasons
from parity.case import Case, fluid, given, integers, normal, op, ragged

layers = fluid.layers
X = normal(3, 4).batched()
CUBE = normal(2, 3, 4)
ROWS = ragged([2, 0, 1], width=4)
IDS = ragged([2, 1], width=1, of=integers)
TIES = given([[1, 3, 3, 0, 3], [2, 2, 0, 0, 2]])


def ints(*values):
    return given(values, "int32")


def longs(*values):
    return given(values, "int64")


def initialized(initializer, shape, dtype="float32"):
    attr = fluid.ParamAttr(initializer=initializer, trainable=False)
    return Case(lambda: layers.create_parameter(shape, dtype, attr=attr))


CASES = {
    "fill_constant": Case("fill_constant", shape=[2, 3], dtype="float32", value=1.5),
    "fill_constant-large": Case("fill_constant", shape=[1], dtype="int64", value=2**40 + 1),
    "fill_constant-bool": Case("fill_constant", shape=[2], dtype="bool", value=True),
    "fill_constant-shape-tensor": Case("fill_constant", shape=ints(2, 3), dtype="int32", value=2),
    "fill_constant-shape-list": Case(
        "fill_constant", shape=[2, longs(3)], dtype="float32", value=given([2]).but(grad=False)
    ),
    "fill_constant_batch_size_like": Case(
        "fill_constant_batch_size_like",
        input=CUBE,
        shape=[5, -1],
        dtype="int64",
        value=2,
        input_dim_idx=1,
        output_dim_idx=1,
    ),
    "fill_constant_batch_size_like-lod": Case(
        "fill_constant_batch_size_like",
        input=ragged([3, 1], [1, 2, 2, 1]),
        shape=[-1, 2],
        dtype="float32",
        value=2,
    ),
    "fill": Case(op("fill", attrs={"value": [1.0, 2.0], "shape": [2, 1]})),
    "zeros": Case("zeros", shape=[2], dtype="int64"),
    "ones": Case("ones", shape=[2], dtype="float32"),
    "zeros_like": Case("zeros_like", x=ROWS).but(grad=False),
    "ones_like": Case("ones_like", x=ROWS).but(grad=False),
    "full": Case("full", shape=[2], fill_value=3, dtype="int32"),
    "full_like": Case("full_like", input=X, fill_value=3.0).but(grad=False),
    "assign": Case("assign", input=ROWS),
    "assign-array": Case("assign", input=np.arange(6, dtype="float32").reshape(2, 3)),
    "assign-integers": Case("assign", input=np.array([2**40, 1], "int64")),
    "assign-output": Case(lambda x: layers.assign(x, layers.create_tensor("float32")), x=X),
    "cast": Case("cast", x=ROWS, dtype="float64"),
    "cast-int": Case("cast", x=given([-1.7, 0.2, 2.9]), dtype="int32"),
    "cast-bool": Case("cast", x=given([-1.7, 0, 0.1]), dtype="bool"),
    "shape": Case("shape", input=X),
    "size": Case("size", input=X),
    "rank": Case("rank", input=X).but(shapes=reasons.UNDECLARED),
    "is_empty": Case("is_empty", x=X),
    "create_parameter": Case(
        lambda: [
            layers.create_parameter([2], "float32", **k) * 2
            for k in ({}, {"is_bias": True}, {"name": "mine"})
        ]
    ),
    "create_global_var": Case(
        lambda: [
            layers.create_global_var([2], 1.5, "float32", True, name=n) for n in (None, "mine")
        ]
    ),
    "autoincreased_step_counter": Case(
        lambda: [layers.autoincreased_step_counter(begin=3, step=2) * 1 for _ in range(2)]
    ).but(steps=3),
    "initializer-constant": initialized(fluid.initializer.Constant(0.25), [2, 2]),
    "initializer-array": initialized(
        fluid.initializer.NumpyArrayInitializer(np.eye(2, dtype="float32")), [2, 2]
    ),
    "reshape": Case("reshape", x=CUBE, shape=[0, -1, 2], act="relu"),
    "reshape-batch": Case("reshape", x=X, shape=[-1, 2, 2]),
    "reshape-lod": Case("reshape", x=ROWS, shape=[-1, 2, 2]),
    "reshape-lod-lost": Case("reshape", x=ROWS, shape=[-1, 2]),
    "reshape-lod-fixed": Case("reshape", x=ROWS, shape=[6, 2]).but(shapes=reasons.KNOWN_OTHERWISE),
    "reshape-tensor": Case("reshape", x=CUBE, shape=ints(4, 6)),
    "reshape-list": Case("reshape", x=CUBE, shape=[0, ints(6), 2]).but(names=reasons.OTHER_STEPS),
    "reshape-actual": Case("reshape", x=CUBE, shape=[6, 4], actual_shape=ints(4, 6)),
    "reshape-inplace": Case("reshape", x=CUBE, shape=[6, 4], inplace=True),
    "reshape-old": Case(op("reshape", attrs={"shape": [0, -1]}), X=CUBE),
    "transpose": Case("transpose", x=CUBE.batched(), perm=[2, 0, 1]),
    "transpose-lod": Case("transpose", x=ragged([2, 1], width=(2, 3)), perm=[0, 2, 1]),
    "transpose-old": Case(op("transpose", attrs={"axis": [1, 0]}), X=X),
    "t": Case("t", input=X),
    "squeeze": Case("squeeze", input=normal(2, 1, 3, 1).batched(), axes=[-1]),
    "squeeze-all": Case("squeeze", input=normal(1, 2, 1), axes=[]),
    "squeeze-lod": Case("squeeze", input=ragged([2, 1], width=(1, 3)), axes=[1]),
    "squeeze-old": Case(op("squeeze", attrs={"axes": [0]}), X=normal(1, 3)),
    "unsqueeze": Case("unsqueeze", input=X, axes=[2, 0, -1]),
    "unsqueeze-lod": Case("unsqueeze", input=ROWS, axes=1),
    "unsqueeze-tensor": Case("unsqueeze", input=X, axes=ints(0, 2)),
    "unsqueeze-old": Case(op("unsqueeze", attrs={"axes": [1]}), X=X),
    "flatten": Case("flatten", x=CUBE, axis=2),
    "flatten-batch": Case("flatten", x=CUBE.batched()),
    "flatten-all": Case("flatten", x=CUBE, axis=0),
    "flatten-old": Case(op("flatten"), X=CUBE),
    "concat": Case("concat", input=[X, normal(2, 4)]),
    "concat-columns": Case("concat", input=[X, normal(3, 2)], axis=-1),
    "concat-lod": Case("concat", input=[ROWS, ROWS], axis=1),
    "concat-lod-rows": Case("concat", input=[ROWS, ragged([1, 1], width=4)]),
    "concat-axis-tensor": Case("concat", input=[X, X], axis=ints(1)),
    "stack": Case("stack", x=[X, X], axis=-1),
    "stack-lod": Case("stack", x=[ROWS, ROWS], axis=1),
    "unstack": Case("unstack", x=CUBE, axis=1),
    "unbind": Case(op("unbind", {"Out": ["float32"] * 3}, {"axis": 1}), X=CUBE),
    "split": Case("split", input=ROWS, num_or_sections=2),
    "split-sections": Case("split", input=CUBE, num_or_sections=[1, -1, 1], dim=2),
    "split-rows": Case("split", input=X, num_or_sections=[2, 1], dim=0),
    "split-tensors": Case("split", input=CUBE, num_or_sections=[ints(1), -1], dim=ints(1)).but(
        names=reasons.OTHER_STEPS
    ),
    "partial_concat": Case(
        "fluid.contrib.layers.partial_concat", input=[X, X], start_index=1, length=2
    ),
    "partial_sum": Case("fluid.contrib.layers.partial_sum", input=[X, X], start_index=1),
    "expand": Case("expand", x=X, expand_times=[2, 3]),
    "expand-lod": Case("expand", x=ROWS, expand_times=[1, 2]),
    "expand-tensor": Case("expand", x=CUBE, expand_times=ints(1, 2, 1)),
    "expand-list": Case("expand", x=CUBE, expand_times=[ints(2), 1, 2]).but(
        names=reasons.OTHER_STEPS
    ),
    "expand_as": Case("expand_as", x=normal(1, 3, 2), target_tensor=CUBE.but(grad=False)).but(
        shapes=reasons.MISDECLARED
    ),
    "slice": Case("slice", input=CUBE, axes=[1, 2], starts=[-2, 1], ends=[1000, -1]),
    "slice-batch": Case("slice", input=X, axes=[0], starts=[0], ends=[2]),
    "slice-lod": Case("slice", input=ROWS, axes=[1], starts=[0], ends=[2]),
    "slice-tensors": Case("slice", input=CUBE, axes=[1, 2], starts=ints(0, 1), ends=ints(2, 3)),
    "slice-lists": Case("slice", input=CUBE, axes=[1, 2], starts=[ints(1), 1], ends=[3, 3]).but(
        names=reasons.OTHER_STEPS
    ),
    "strided_slice": Case(
        "strided_slice", input=CUBE, axes=[1, 2], starts=[0, 3], ends=[3, 0], strides=[2, -2]
    ),
    "strided_slice-to-start": Case(
        "strided_slice", input=CUBE, axes=[2], starts=[-1], ends=[-5], strides=[-1]
    ),
    "strided_slice-minus-one": Case(
        "strided_slice", input=CUBE, axes=[2], starts=[2], ends=[-1], strides=[-1]
    ),
    "strided_slice-lists": Case(
        "strided_slice", input=CUBE, axes=[1, 2], starts=[ints(0), 1], ends=[3, 4], strides=[2, 2]
    ).but(names=reasons.OTHER_STEPS),
    "subscript": Case(lambda x: [x[1], x[-1, 1:], x[:, :, -2], x[0, 1, 2], x[:, 1:2]], x=CUBE),
    "subscript-steps": Case(lambda x: [x[::-1], x[:, ::-1, 1]], x=CUBE).but(
        names=reasons.OTHER_STEPS
    ),
    "subscript-tensor": Case(lambda x, i: [x[i], x[:, i:]], x=CUBE, i=ints(1)),
    "pad": Case("pad", x=X, paddings=[1, 0, 2, 1], pad_value=0.5),
    "pad-lod": Case("pad", x=ROWS, paddings=[0, 0, 2, 1]),
    "pad_constant_like": Case(
        "pad_constant_like", x=CUBE.but(grad=False), y=normal(1, 3, 2), pad_value=2.0
    ),
    "crop": Case("crop", x=CUBE, shape=[2, 2, 2], offsets=[0, 1, 1]),
    "crop-like": Case("crop", x=CUBE, shape=normal(1, 2, 2).but(grad=False), offsets=ints(1, 0, 2)),
    "crop_tensor": Case("crop_tensor", x=CUBE, shape=[2, -1, 2], offsets=[0, 1, 1]),
    "crop_tensor-tensors": Case("crop_tensor", x=CUBE, shape=ints(1, 2, 2), offsets=[1, 0, 2]),
    "crop_tensor-lists": Case(
        "crop_tensor", x=CUBE, shape=[1, ints(2), 2], offsets=[ints(1), 0, 2]
    ),
    "reverse": Case("reverse", x=CUBE, axis=[0, 2]),
    "reverse-lod": Case("reverse", x=ROWS, axis=1),
    "flip": Case("flip", input=CUBE, dims=[-1, 0]),
    "roll": Case("roll", input=CUBE, shifts=[1, -1], dims=[1, 2]),
    "roll-flat": Case("roll", input=CUBE, shifts=5).but(names=reasons.OTHER_STEPS),
    "gather": Case("gather", input=X, index=longs(2, 0, 1, 1), overwrite=False),
    "gather-column": Case("gather", input=CUBE, index=ints([1], [0]).batched()),
    "gather-lod": Case("gather", input=ROWS, index=ints(2, 0, 1)),
    "gather_nd": Case("gather_nd", input=CUBE, index=longs([1, 2], [0, 0], [1, 2])),
    "gather_nd-element": Case("gather_nd", input=CUBE, index=ints([[1, 2, 3]], [[0, 0, 1]])),
    "gather_nd-lod": Case("gather_nd", input=ROWS, index=ints([2], [0], [1])),
    "index_select": Case("index_select", input=CUBE, index=ints(2, 2, 0), dim=1),
    "index_sample": Case("index_sample", x=X, index=longs([0, 0], [3, 1], [2, 1])),
    "multiplex": Case("multiplex", inputs=[X, X], index=ints([1], [0], [1])),
    "scatter": Case("scatter", input=X.but(grad=False), index=longs(2, 0), updates=normal(2, 4)),
    "scatter-last-wins": Case("scatter", input=X, index=longs(2, 0, 2), updates=normal(3, 4)).but(
        grad=False
    ),
    "scatter-adds": Case(
        "scatter",
        input=X.but(grad=False),
        index=longs(2, 0, 2),
        updates=normal(3, 4),
        overwrite=False,
    ),
    "scatter_nd_add": Case(
        "scatter_nd_add", ref=CUBE, index=longs([1, 2], [0, 0], [1, 2]), updates=normal(3, 4)
    ),
    "scatter_nd": Case("scatter_nd", index=longs([1], [1]), updates=normal(2, 4), shape=[3, 4]),
    "where": Case("where", condition=integers(3, 4, high=2, dtype="bool")),
    "where-none": Case("where", condition=given([0, 0], "bool")),
    "where-select": Case(
        op("where"), Condition=integers(3, 4, high=2, dtype="bool"), X=normal(3, 4), Y=normal(3, 4)
    ),
    "nonzero": Case("nonzero", input=TIES).but(grad=False),
    "nonzero-tuple": Case("nonzero", input=TIES, as_tuple=True).but(
        grad=False, names=reasons.OTHER_STEPS
    ),
    "one_hot": Case("one_hot", input=IDS, depth=5),
    "one_hot-outside": Case(
        "one_hot", input=longs([1], [7], [-1]), depth=ints(3), allow_out_of_range=True
    ),
    "one_hot_v2": Case("fluid.one_hot", input=integers(2, 3), depth=5),
    "shard_index": Case(
        "shard_index",
        input=longs([0], [6], [7], [19]),
        index_num=20,
        nshards=3,
        shard_id=1,
        ignore_value=-2,
    ),
    "topk": Case("topk", input=ROWS, k=2),
    "topk-ties": Case("topk", input=TIES, k=1),
    "topk-tensor": Case("topk", input=CUBE, k=ints(3)).but(shapes=reasons.MISDECLARED),
    "argmax": Case("argmax", x=TIES, axis=-1),
    "argmin": Case("argmin", x=TIES.batched()),
    "argmax-vector": Case("argmax", x=normal(4)).but(shapes=reasons.UNDECLARED),
    "argsort": Case("argsort", input=CUBE, axis=1, descending=True),
    "argsort-ties": Case("argsort", input=TIES),
    "argsort-lod": Case("argsort", input=ROWS),
    "unique": Case("unique", x=ints(5, 3, 3, 1, 5, 3)),
    "unique_with_counts": Case("unique_with_counts", x=longs(5, 3, 3, 1, 5, 3), dtype="int64"),
    "range": Case("range", start=5, end=-2, step=-3, dtype="int64"),
    "range-floats": Case(
        "range", start=0, end=given([0.3]).but(grad=False), step=0.1, dtype="float32"
    ),
    "arange": Case("arange", start=0, end=3),
    "linspace": Case("linspace", start=0, stop=1, num=5, dtype="float32"),
    "linspace-one": Case("linspace", start=2, stop=5, num=1, dtype="float64"),
    "eye": Case("eye", num_rows=2, num_columns=3, dtype="int32"),
    "eye-batch": Case("eye", num_rows=2, batch_shape=[3]).but(names=reasons.OTHER_STEPS),
    "meshgrid": Case("meshgrid", input=[normal(2), normal(3)]),
    "diag": Case("diag", diagonal=normal(3)),
    "diag_embed": Case("diag_embed", input=normal(2, 3), offset=-1, dim1=0, dim2=2),
    "tril": Case("tril", input=CUBE, diagonal=1).but(names=reasons.OTHER_STEPS),
    "triu": Case("triu", input=CUBE, diagonal=-1).but(names=reasons.OTHER_STEPS),
}
# Rows of these widths take each path through xxHash64.
for width, dtype in [(1, "int32"), (3, "int32"), (4, "int64"), (19, "int32")]:
    ids = ragged([2, 1], width=width, of=integers, low=-99, high=99, dtype=dtype)
    CASES[f"hash-{width}"] = Case(
        op("hash", {"Out": dtype}, {"mod_by": 99991, "num_hash": 2}), X=ids
    )
