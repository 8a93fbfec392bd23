"""Models whose weights alone were made smaller, as WeightQuantization saves them for Paddle Lite."""

import numpy as np

from refluid.formats.tensors import Stored
from refluid.ir import Program, VarType
from refluid.ir.dataflow import walk

SCALE_SUFFIX = "_quant_scale"  # After a weight's name: the attribute that holds its steps.


def unpacked(program: Program, weights: dict[str, Stored]) -> dict[str, Stored]:
    """The weights, with those that are declared as float32 but stored otherwise made float32."""
    block, restored = program.global_block(), {}
    for op in walk(block.ops):
        for name in weights.keys() & op.input_arg_names:
            steps, levels = op.attrs.get(name + SCALE_SUFFIX), weights[name].array
            if steps and levels.dtype.kind == "i":
                shape = [-1] + [1] * (0 if op.type == "mul" else levels.ndim - 1)
                restored[name] = Stored(levels * np.array(steps, np.float32).reshape(shape), None)
    for name, stored in weights.items():
        variable = block.find(name)
        if stored.array.dtype == np.float16 and variable and variable.dtype == VarType.FP32:
            restored[name] = Stored(stored.array.astype(np.float32), stored.lod)
    return weights | restored
