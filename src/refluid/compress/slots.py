"""Which operators Paddle's tools quantize, and which of their slots hold weights and activations."""

from refluid.ir import FLOATS, Operator, Variable, current_dialect

# Products with a weight, each with the axis of that weight's output channels.
PRODUCTS = {
    "conv2d": 0,
    "depthwise_conv2d": 0,
    "conv2d_transpose": 1,
    "mul": 1,
    "matmul": 1,
    "matmul_v2": 1,
}
_MATRIX_PRODUCTS = ("mul", "matmul", "matmul_v2")

# Operators without weights whose inputs may be rounded.
WEIGHTLESS = """
    argmax batch_norm bilinear_interp concat elementwise_add elementwise_sub equal flatten flatten2
    gather greater_equal greater_than layer_norm leaky_relu less_equal less_than matmul matmul_v2
    mean mul nearest_interp not_equal pad2d pool2d relu relu6 reshape reshape2 scale sigmoid slice
    softmax squeeze swish tanh transpose transpose2 trilinear_interp
""".split()  # noqa: SIM905

# Operators on which the range of the result is noted, for engines that fuse them.
OBSERVED = """
    batch_norm bilinear_interp concat conv2d conv2d_transpose depthwise_conv2d elementwise_add
    elementwise_mul flatten flatten2 gru hard_sigmoid hard_swish layer_norm leaky_relu matmul
    matmul_v2 mul nearest_interp pad2d pool2d prelu relu relu6 reshape reshape2 scale sigmoid slice
    softmax swish tanh transpose transpose2 trilinear_interp
""".split()  # noqa: SIM905


def operands(op: Operator) -> list[tuple[str, int, Variable]]:
    """The floats that the operator computes on, by slot and index: no biases, statistics or sizes."""
    return [
        (slot, index, variable)
        for slot in ("Input", "X", "Y", "Filter")
        for index, variable in enumerate(map(op.block.resolve, op.input(slot)))
        if variable.dtype in FLOATS
    ]


def result(op: Operator) -> tuple[str, Variable]:
    """The slot and the variable of the operator's first result."""
    slot = op.definition.results[0].name
    return slot, op.block.resolve(op.output(slot)[0])


def channel_axis(op: Operator) -> int | None:
    """The axis along which a product's weight may have a scale for each channel, if it may."""
    if op.type not in _MATRIX_PRODUCTS:
        return (
            PRODUCTS[op.type]
            if op.type != "conv2d_transpose" or op.attrs.get("groups", 1) == 1
            else None
        )
    weight = op.block.resolve(op.input("Y")[0])
    is_plain = weight.persistable and weight.ndim == 2
    is_plain = is_plain and not (op.attrs.get("transpose_Y") or op.attrs.get("trans_y"))
    return 1 if is_plain and current_dialect().quantizes_columns else None


def is_skipped(op: Operator, patterns: list[str]) -> bool:
    """Whether the operator is marked as not to be quantized, or is in a name scope that is."""
    scope = op.attrs.get("op_namescope", "")
    return bool(op.attrs.get("skip_quant")) or any(pattern in scope for pattern in patterns)


def note_range(op: Operator, threshold: float) -> None:
    """Note the largest magnitude of the operator's result, under both of Paddle's names."""
    op.attrs |= {"out_threshold": threshold, f"{result(op)[0]}0_threshold": threshold}
    op._set_attr("with_quant_attr", True)
