"""Turning the observers of a saved Layer into the attributes that Paddle's engines read."""

from pathlib import Path

from refluid.compress import slots
from refluid.formats.graph import PADDLE_2_VERSION, serialize_program
from refluid.formats.saving import save_files
from refluid.formats.weights import weight_files
from refluid.io.models import Model, read_model, saved_variables
from refluid.ir import Block, Operator
from refluid.ir.dataflow import walk, writes

_OBSERVER = "moving_average_abs_max_scale"


def _settle(block: Block, model: Model) -> None:
    makers: dict[str, Operator] = {}
    ranges: dict[str, float | list[float]] = {}
    renamed: dict[str, str] = {}
    kept = []
    for op in block.ops:
        for inner in walk([op]):
            for name in renamed.keys() & inner.input_arg_names:
                inner._rename_input(name, renamed[name])
        if op.type == _OBSERVER or "quantize_dequantize" in op.type:
            stored = model.weights.get(op.output("OutScale")[0])
            (x,), (y,) = op.input("X"), op.output("Out")
            if stored is not None:
                scales = stored.array.ravel().tolist()
                ranges[x if op.type == _OBSERVER else y] = scales[0] if len(scales) == 1 else scales
            if op.type == _OBSERVER and stored is not None and x in makers:
                slots.note_range(makers[x], float(stored.array.item()))
            # In a loop or a branch, what stands outside may know the result by its name.
            if op.type == _OBSERVER and block.idx == 0:
                renamed[y] = x
                continue
        else:
            for slot, index, variable in slots.operands(op):
                if variable.name in ranges:
                    op._set_attr(f"{slot}{index}_threshold", ranges[variable.name])
        if op.type in slots.OBSERVED:
            makers |= dict.fromkeys(writes(op), op)
        kept.append(op)
    block.ops = kept


def settle_observers(prefix: str) -> None:
    """Save the model at `prefix` again, with its ranges as `out_threshold` and `X0_threshold`."""
    model, path = read_model(f"{prefix}.pdmodel"), Path(prefix)
    for block in model.program.blocks:
        _settle(block, model)
    model.program.drop_unused_variables()
    tensors = {v.name: model.weights[v.name] for v in saved_variables(model.program)}
    graph = {f"{path.name}.pdmodel": serialize_program(model.program, PADDLE_2_VERSION)}
    save_files(path.parent, graph | weight_files(tensors, f"{path.name}.pdiparams"))
