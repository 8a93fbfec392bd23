"""Matching two texts word by word. These are in `fluid.contrib.layers`.

Between them, each pair of texts is an image [channels, rows, columns], flattened to one sequence.
"""

from collections.abc import Sequence

from refluid.build.parameters import AttrLike, weight
from refluid.build.support import Activation, activate, layer_name, repeated
from refluid.ir import DTypeLike, Variable, emit, emit_all
from refluid.ops.sequence import matching as ops


def match_matrix_tensor(
    x: Variable,
    y: Variable,
    channel_num: int,
    act: Activation = None,
    param_attr: AttrLike = None,
    dtype: DTypeLike = "float32",
    name: str | None = None,
) -> tuple[Variable, Variable]:
    """act(x[i] @ w[:, c] @ y[j]) for each channel c and each pair of words; and x @ w."""
    name = layer_name("match_matrix_tensor", name)
    w = weight(name, param_attr, [x.shape[-1], channel_num, y.shape[-1]], dtype)
    scores, projected = emit_all(ops.match_matrix_tensor, x, y, w, dim_t=channel_num, name=name)
    return activate(scores, act, name), projected


def var_conv_2d(
    input: Variable,
    row: Variable,
    col: Variable,
    input_channel: int,
    output_channel: int,
    filter_size: int | Sequence[int],
    stride: int | Sequence[int] = 1,
    param_attr: AttrLike = None,
    act: Activation = None,
    dtype: DTypeLike = "float32",
    name: str | None = None,
) -> Variable:
    """A "same" convolution of images as high and as wide as the sequences of `row` and `col` are long."""
    name = layer_name("var_conv_2d", name)
    (height, width), strides = (
        repeated(filter_size, 2, "filter_size"),
        repeated(stride, 2, "stride"),
    )
    y = emit(
        ops.var_conv_2d,
        input,
        row,
        col,
        weight(name, param_attr, [output_channel, input_channel * height * width], dtype),
        InputChannel=input_channel,
        OutputChannel=output_channel,
        StrideH=strides[0],
        StrideW=strides[1],
        KernelH=height,
        KernelW=width,
        name=name,
    )
    return activate(y, act, name)


def sequence_topk_avg_pooling(
    input: Variable, row: Variable, col: Variable, topks: Sequence[int], channel_num: int
) -> Variable:
    """[words of `row`, channels * len(topks)]: the mean of each word's k best matches, for each k."""
    return emit(
        ops.sequence_topk_avg_pooling, input, row, col, topks=topks, channel_num=channel_num
    )
