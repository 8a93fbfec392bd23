"""Each parity row whose operators have a lowering: Paddle's own graph, run on ONNX Runtime."""

import pytest
from parity import store
from parity.compare import assert_same_arrays

from export.running import on_onnx
from refluid.errors import UnsupportedError
from refluid.export import input_spec
from refluid.formats.graph import parse_program

NOT_ON_ONNX_RUNTIME = {
    "convolution/conv2d-float64": "it has no kernel for that type",
    "convolution/conv2d-overhanging": "it refuses an image that is smaller than the window",
}
CASES = {
    name: case
    for name, case in store.all_cases().items()
    if case.steps == 1 and name not in NOT_ON_ONNX_RUNTIME
}


@pytest.mark.parametrize("sizes", ["declared", "open"])
@pytest.mark.parametrize("name", CASES)
def test_lowered_graph_gives_paddles_outputs(name, sizes):
    case, expected = CASES[name], store.recording(name)
    program = parse_program(expected["program"].tobytes())
    with case.built() as (_, feed, _):
        variables = [program.global_block().var(name) for name in feed]
        specs = {v.name: v.spec if sizes == "declared" else input_spec(v) for v in variables}
        try:
            results = on_onnx(program, feed, expected["names"], specs)
        except UnsupportedError as error:
            pytest.skip(error.cause)
    outputs = {str(index): values for index, (values, _) in enumerate(results)}
    assert_same_arrays(outputs, expected["outputs"], case.tolerance, "outputs")
    assert not case.lods or [lod for _, lod in results] == expected["lods"]
