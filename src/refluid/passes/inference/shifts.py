"""A temporal shift moves only its first channels, so only those need to be copied.

The residual stream is kept as two tensors: the channels that move, and the rest.
"""

from refluid.ir import Operator, Variable, emit
from refluid.ops.math.activation import relu
from refluid.ops.math.elementwise import elementwise_add
from refluid.ops.nn.convolution import conv2d
from refluid.ops.nn.layout import is_last
from refluid.ops.nn.temporal import shifted_channels, temporal_shift
from refluid.ops.tensor.join import concat
from refluid.passes.inference.frozen import FrozenGraph
from refluid.passes.matcher import attributes_of
from refluid.passes.patterns import Maybe, Op, Param, Var, rewrite

NAME = "temporal_shift_split_pass"

_BLOCK = 16  # Convolutions work on blocks of so many channels, and a part must be whole blocks.


def _moving(shift: Operator, channels: int) -> int | None:
    """How many channels move, if they can be set apart."""
    attrs = attributes_of(shift)
    moves = shifted_channels(channels, attrs["shift_ratio"])
    count: int = moves[1].stop
    apart = 0 < count < channels and not count % _BLOCK and moves == shifted_channels(count, 0.5)
    return count if apart and not is_last(attrs["data_format"]) else None


def _is_plain(convolution: Operator) -> bool:
    attrs = attributes_of(convolution)
    return attrs["groups"] == 1 and not is_last(attrs["data_format"])


def _joined_parts(graph: FrozenGraph, x: Variable, count: int) -> list[Variable] | None:
    join = graph.maker(x, concat.type)
    if join is None or attributes_of(join)["axis"] != 1 or join.input("AxisTensor"):
        return None
    parts = graph.operands(join, "X")
    fits = len(parts) == 2 and parts[0].ndim == 4 and parts[0].shape[1] == count
    return parts if fits else None


def _parts(graph: FrozenGraph, x: Variable, count: int) -> list[Variable] | None:
    """The first `count` channels and the rest, if they can be had without a copy."""
    convolution = graph.maker(x, conv2d.type)
    if convolution is None or not (graph.is_private(x.name) and _is_plain(convolution)):
        return _joined_parts(graph, x, count)
    image, *parameters = graph.operands(convolution, "Input", "Filter", "Bias")
    values = [value for value in map(graph.value, parameters) if value is not None]
    if len(values) < len(parameters):
        return None
    return [
        emit(
            conv2d, image, *(graph.constant(v[part]) for v in values), **attributes_of(convolution)
        )
        for part in (slice(count), slice(count, None))
    ]


@rewrite(NAME, Op(relu, Op(elementwise_add, Var("x", rank=4), Var("y", rank=4)), bind="op"))
def split_stream(graph: FrozenGraph, op: Operator, x: Variable, y: Variable) -> Variable | None:
    shifts = [r for r in graph.readers[op.outputs["Out"][0]] if r.type == temporal_shift.type]
    count = (
        _moving(shifts[0], x.shape[1]) if len(shifts) == 1 and x.shape[1] == y.shape[1] else None
    )
    if count is None or not (xs := _parts(graph, x, count)) or not (ys := _parts(graph, y, count)):
        return None
    sums = [emit(elementwise_add, *pair) for pair in zip(xs, ys, strict=True)]
    return emit(concat, [emit(relu, part) for part in sums], axis=1)


_SHIFTED = Op(temporal_shift, Var("x", rank=4), bind="shift")


@rewrite(NAME, Op(conv2d, _SHIFTED, Param("filter"), Maybe("bias"), bind="op"))
def convolve_parts(
    graph: FrozenGraph,
    op: Operator,
    shift: Operator,
    x: Variable,
    filter: Variable,
    bias: Variable | None,
) -> Variable | None:
    count, weight, attrs = _moving(shift, x.shape[1]), graph.value(filter), attributes_of(op)
    parts = _joined_parts(graph, x, count) if count else None
    if parts is None or weight is None or not _is_plain(op):
        return None
    moved = emit(temporal_shift, parts[0], seg_num=shift.attrs["seg_num"], shift_ratio=0.5)
    return emit(
        elementwise_add,
        emit(conv2d, moved, graph.constant(weight[:, :count]), bias, **attrs),
        emit(conv2d, parts[1], graph.constant(weight[:, count:]), **attrs),
    )
