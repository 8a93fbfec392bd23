"""Running a lowered program on ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime

from refluid import fluid
from refluid.export import lod_name, lower


def weights_of(program):
    found = {
        v.name: fluid.global_scope().find_var(v.name) for v in program.list_vars() if v.persistable
    }
    return {name: np.array(var.get_tensor()) for name, var in found.items() if var}


def on_onnx(program, feed, fetches, specs=None):
    """(values, LoD) of each fetch, with the weights of the global scope."""
    lowered = lower(program, weights_of(program), list(feed), fetches, specs)
    onnx.checker.check_model(lowered.embedded(), full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = lowered.session(options)
    given = {name: np.array(tensor) for name, tensor in feed.items()}
    for name, tensor in feed.items():
        levels = tensor.lod() if isinstance(tensor, fluid.LoDTensor) else []
        given |= {lod_name(name, k): np.array(level, "int64") for k, level in enumerate(levels)}
    results = session.run(None, {x.name: given[x.name] for x in session.get_inputs()})
    named = dict(zip([y.name for y in session.get_outputs()], results, strict=True))
    return [
        (named[name], [named[lod_name(name, k)].tolist() for k in range(lowered.outputs[name])])
        for name in fetches
    ]
