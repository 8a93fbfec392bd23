"""Rewrites of what later Paddles save into forms that Fluid's operators can express."""

import collections
import json
from collections.abc import Mapping, Sequence
from typing import Any

from refluid.errors import UnsupportedError
from refluid.formats.attributes import VariableName
from refluid.ir import Block, Operator, Program, Spec, VarType

CLIPPED_WINDOW_VERSION = 2_000_000  # From here on an average counts nothing past the padding.
WHOLE_WINDOW = "whole_window"  # Marks an average of Fluid's in a file of a later version.
PIECEWISE_VERSION = 2_000_000
ZERO_RANK_VERSION = 2_005_000  # From here on a scalar has no axes. In refluid it has one.

# Operators whose result has the axes of an index, and the slot of that index.
_INDEXED = {"gather": "Index", "lookup_table_v2": "Ids", "one_hot_v2": "X"}


def _rank(op: Operator, names: Sequence[str]) -> int | None:
    variable = op.block.find(names[0]) if names else None
    return variable.ndim if variable is not None and variable.is_tensor else None


def _like(op: Operator, type: str, inputs: Any, outputs: Any, **attrs: Any) -> Operator:
    return Operator(op.block, type, inputs, outputs, attrs, op.role)


def _for_scalars_with_an_axis(op: Operator) -> list[Operator]:
    """The operators that give `op`'s result when each scalar has the shape [1]."""
    result = op.output("Y" if op.type == "stack" else "Out")
    rank, of_scalar = _rank(op, result), _rank(op, op.input("X")) == 0
    if rank == 0 and op.attrs.get("shape") == []:
        op.attrs["shape"] = [1]
    elif op.type == "stack" and of_scalar and rank == 1:
        return [_like(op, "concat", {"X": op.input("X")}, {"Out": result}, axis=0)]
    elif op.type == "unsqueeze2" and of_scalar and rank:
        return [_like(op, "reshape2", {"X": op.input("X")}, op.outputs, shape=[1] * rank)]
    elif op.type in _INDEXED and _rank(op, op.input(_INDEXED[op.type])) == 0 and rank:
        if op.type == "lookup_table_v2" and rank != 1:
            return [op]
        inner = op.block.create_var(name=result[0] + "@with_axis", spec=Spec())
        op.outputs["Out"], axes = [inner.name], [op.attrs.get("axis", 0)]
        return [op, _like(op, "squeeze2", {"X": [inner.name]}, {"Out": result}, axes=axes)]
    return [op]


def give_scalars_an_axis(program: Program) -> None:
    for block in program.blocks:
        block.ops = [new for op in block.ops for new in _for_scalars_with_an_axis(op)]


def counts_padding(op: Operator) -> bool:
    """Whether this is an average whose divisor depends on Paddle's version."""
    attrs = op.attrs
    return (
        op.type in ("pool2d", "pool3d")
        and attrs.get("pooling_type") == "avg"
        and not (
            attrs.get("exclusive", True) or attrs.get("adaptive") or attrs.get("global_pooling")
        )
    )


def _margins(op: Operator, last: bool) -> list[tuple[int, int]] | None:
    """The padding before and after each axis, unless that depends on a size that is not known."""
    lengths, algorithm = op.attrs["ksize"], op.attrs.get("padding_algorithm", "EXPLICIT")
    if algorithm != "SAME":
        sizes = (algorithm == "EXPLICIT" and op.attrs.get("paddings")) or [0] * len(lengths)
        step = len(sizes) // len(lengths)
        return list(zip(sizes[::step], sizes[step - 1 :: step], strict=True))
    shape = op.block.var(op.input("X")[0]).spec.shape
    strides = op.attrs.get("strides") or [1] * len(lengths)
    axes = list(zip(shape[1 if last else 2 :], lengths, strides, strict=False))
    if len(axes) < len(lengths) or any(size is None and stride > 1 for size, _, stride in axes):
        return None
    totals = [max(length - 1 - ((size or 1) - 1) % stride, 0) for size, length, stride in axes]
    return [(total // 2, total - total // 2) for total in totals]


def _with_measured_margins(op: Operator, last: bool) -> list[Operator]:
    """ "SAME" over images of unknown size: pad both ends by the front margin, and clip the rest."""
    lengths, strides, (image,), name = (
        op.attrs["ksize"],
        op.attrs["strides"],
        op.input("X"),
        op.output("Out")[0],
    )
    if op.type != "pool2d" or any(k < s for k, s in zip(lengths, strides, strict=True)):
        raise UnsupportedError(
            f'cannot give Paddle 2\'s numbers for `{name}`, an average with "SAME" padding and '
            "exclusive=False over inputs of unknown size",
            fix="export the model with a fixed input size",
        )
    ops: list[Operator] = []

    def add(type: str, inputs: Mapping[str, str], spec: Spec | None = None, **attrs: Any) -> str:
        out = op.block.create_var(
            name=f"{name}@margins_{len(ops)}", spec=spec or Spec((4,), VarType.INT32)
        )
        ops.append(
            _like(op, type, {slot: [v] for slot, v in inputs.items()}, {"Out": [out.name]}, **attrs)
        )
        return out.name

    def for_each_side(pair: Sequence[int]) -> str:
        values = [value for value in pair for _ in range(2)]
        return add("assign_value", {}, shape=[4], dtype=int(VarType.INT32), int32_values=values)

    # The margin is (length - 1 - (size - 1) % stride) // 2.
    sizes = add(
        "gather",
        {"X": add("shape", {"Input": image}), "Index": for_each_side((1, 2) if last else (2, 3))},
    )
    ends = add("elementwise_sub", {"X": sizes, "Y": for_each_side((1, 1))})
    spare = add("elementwise_mod", {"X": ends, "Y": for_each_side(strides)})
    total = add("elementwise_sub", {"X": for_each_side([k - 1 for k in lengths]), "Y": spare})
    margins = add("elementwise_floordiv", {"X": total, "Y": for_each_side((2, 2))})
    spec, layout = op.block.var(image).spec, "NHWC" if last else "NCHW"
    shape = [
        size if axis in (0, 3 if last else 1) else None for axis, size in enumerate(spec.shape)
    ]
    # An odd total leaves the last window one short. Rounding up finds it, except at stride 1.
    rest = [
        n for k, s in zip(lengths, strides, strict=True) for n in (0, (k - 1) % 2 if s == 1 else 0)
    ]
    op.inputs["X"] = [
        add("pad2d", {"X": image, "Paddings": margins}, spec.with_shape(shape), data_format=layout)
    ]
    op.attrs |= {
        "exclusive": True,
        "paddings": rest,
        "padding_algorithm": "EXPLICIT",
        "ceil_mode": True,
    }
    return [*ops, op]


def _with_clipped_windows(op: Operator) -> list[Operator]:
    """Fluid divides by the whole window. Paddle 2 clips it to the front padding, at both ends."""
    if op.attrs.pop(WHOLE_WINDOW, False) or not counts_padding(op):
        return [op]
    last = op.attrs.get("data_format", "NCHW").endswith("C")
    margins = _margins(op, last)
    if margins is None:
        return _with_measured_margins(op, last)
    if not op.attrs.get("ceil_mode") and all(after <= before for before, after in margins):
        return [op]
    rest = [size for before, after in margins for size in (0, after - before)]
    op.attrs |= {"exclusive": True, "paddings": rest, "padding_algorithm": "EXPLICIT"}
    both = [before for before, _ in margins for _ in range(2)]
    if not any(both):
        return [op]
    source = op.block.var(op.input("X")[0])
    spec = source.spec.with_shape([None] * source.ndim)
    padded = op.block.create_var(name=op.output("Out")[0] + "@padded", spec=spec)
    op.inputs["X"], paddings = [padded.name], [0, 0, *both, 0, 0] if last else [0] * 4 + both
    return [_like(op, "pad", {"X": [source.name]}, {"Out": [padded.name]}, paddings=paddings), op]


def clip_average_windows(program: Program) -> None:
    for block in program.blocks:
        block.ops = [new for op in block.ops for new in _with_clipped_windows(op)]


def _constants(program: Program) -> dict[str, list[Any]]:
    """One-element variables that only a plain fill_constant writes."""
    ops = [op for block in program.blocks for op in block.ops]
    writers = collections.Counter(name for op in ops for name in op.output_arg_names)
    return {
        name: [op.attrs["value"]]
        for op in ops
        if op.type == "fill_constant" and not op.input_arg_names and "value" in op.attrs
        for name in op.output("Out")
        if writers[name] == 1 and op.attrs.get("shape") in ([], [1])
    }


def _variables_in(value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [item.name for item in items if isinstance(item, VariableName)]


def _is_json(value: Any) -> bool:
    items = value if isinstance(value, list) else [value]
    return not any(isinstance(item, Block | complex) for item in items)


def _bound_late(op: Operator, late: Mapping[str, list[str]]) -> Operator:
    def flat(slots: Mapping[str, list[str]]) -> tuple[list[str], list[str]]:
        pairs = [(slot, name) for slot, names in slots.items() for name in names]
        return [slot for slot, _ in pairs], [name for _, name in pairs]

    (inputs, read), (outputs, written), (attrs, values) = map(flat, (op.inputs, op.outputs, late))
    fixed = {name: value for name, value in op.attrs.items() if name not in late}
    return _like(
        op,
        "with_attributes",
        {"X": read, "Values": values},
        {"Out": written},
        inner=op.type,
        input_slots=inputs,
        output_slots=outputs,
        value_names=attrs,
        fixed=json.dumps(fixed),
    )


def bind_variable_attributes(program: Program) -> None:
    """An attribute that names a variable gets its value now if it is constant, or else when run."""
    constants = None
    for block in program.blocks:
        for index, op in enumerate(block.ops):
            late = {
                key: names for key, value in op.attrs.items() if (names := _variables_in(value))
            }
            for key, names in list(late.items()):
                constants = _constants(program) if constants is None else constants
                if all(name in constants for name in names):
                    items = [item for name in late.pop(key) for item in constants[name]]
                    op.attrs[key] = items if len(items) > 1 else items[0]
            if late and all(map(_is_json, op.attrs.values())):
                block.ops[index] = _bound_late(op, late)


def mark_piecewise_slopes(program: Program) -> None:
    """Paddle 2's leaky_relu scales what is below zero, where Fluid's is max(x, alpha * x)."""
    for block in program.blocks:
        for op in block.ops:
            if op.type == "leaky_relu" and op.attrs.get("alpha", 0) > 1:
                op.attrs["piecewise"] = True
