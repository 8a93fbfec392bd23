"""Each case again, on the graph that real Paddle built for it: as a loaded model would run."""

import numpy as np
import pytest

from parity import store
from parity.compare import assert_same_arrays
from refluid import fluid
from refluid.errors import UnsupportedError
from refluid.formats.graph import parse_program, serialize_program

CASES = store.all_cases()
# Their backward passes cannot be told from the file with certainty, so running them is refused.
REFUSED = {f"training/{name}" for name in ("error-clip", "recompute", "gradients-weighted")}


@pytest.mark.parametrize("name", CASES)
def test_paddles_own_graph_gives_paddles_outputs(name, exe):
    case, expected = CASES[name], store.recording(name)
    program = parse_program(expected["program"].tobytes())
    if any(op.type == "py_func" for block in program.blocks for op in block.ops):
        pytest.skip("a Python function is not in the graph")
    if name in REFUSED:
        with case.built() as (_, feed, _), pytest.raises(UnsupportedError, match="_grad"):
            exe.run(program, feed, expected["names"])
        return
    program = parse_program(serialize_program(program))
    with case.built() as (_, feed, _):
        for _ in range(case.steps):
            fetched = exe.run(program, feed, expected["names"], return_numpy=False)
        scope = fluid.global_scope()
        state = {key: np.array(scope.find_var(key).get_tensor()) for key in expected["state"]}
    outputs = {str(index): np.array(tensor) for index, tensor in enumerate(fetched)}
    assert not case.compares("lods") or [tensor.lod() for tensor in fetched] == expected["lods"]
    assert_same_arrays(outputs, expected["outputs"], case.tolerance, "outputs")
    assert_same_arrays(state, expected["state"], case.tolerance, "state")
