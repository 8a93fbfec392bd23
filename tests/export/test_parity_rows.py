"""Each parity row whose operators have a lowering: Paddle's own graph, run on ONNX Runtime."""

import pytest
import torch
from parity import store
from parity.compare import assert_same_arrays

from export.running import on_onnx
from refluid import fluid
from refluid.errors import RefluidError, UnsupportedError
from refluid.export import lod_name, unlowered
from refluid.export.program import ONE_SEQUENCE, with_open_sizes
from refluid.formats.graph import parse_program
from refluid.ir import Spec

NOT_ON_ONNX_RUNTIME = {
    "convolution/conv2d-float64": "it has no kernel for that type",
    "convolution/conv2d-overhanging": "it refuses an image that is smaller than the window",
    "control/beam_search-ties": "of equal candidates of one prefix, the earlier stays",
    "tensor/gather_nd-lod": "the result has a LoD only since it happens to have as many rows",
}
CASES = {
    name: case
    for name, case in store.all_cases().items()
    if case.steps == 1 and name not in NOT_ON_ONNX_RUNTIME
}
# All else that has a lowering must run: a new reason to decline fails here.
DECLINED = (
    "as in training",
    "is fed, changed and fetched",
    "each step is itself a sequence",
    "a threshold that adapts",
    "for polygons",
    "for the largest or the least",
    "for integers",
    "for these types",
    "a size for each image",
    "the scale is computed",
    "the axis is not fixed",
    "the result Mask of",
    "the result OutScale of",
)


@pytest.mark.parametrize("name", CASES)
def test_lowered_graph_gives_paddles_outputs(name):
    case, expected = CASES[name], store.recording(name)
    program, fetches = parse_program(expected["program"].tobytes()), expected["names"]
    with case.built() as (_, feed, _):
        if missing := unlowered(program, list(feed), fetches):
            pytest.skip(f"no lowering for {missing}")
        fed = {key: (tensor.shape(), len(tensor.lod())) for key, tensor in feed.items()}
        block = program.global_block()
        specs = {
            key: Spec.of(shape, block.var(key).dtype, depth) for key, (shape, depth) in fed.items()
        }
        try:
            try:
                results = on_onnx(
                    program, feed, fetches, {k: with_open_sizes(s) for k, s in specs.items()}
                )
            except UnsupportedError:  # Such as a filter that is fed, whose size must be known.
                results = on_onnx(program, feed, fetches, specs)
        except UnsupportedError as error:
            if not any(reason in error.cause for reason in DECLINED):
                raise
            pytest.skip(error.cause)
    outputs = {str(index): values for index, (values, _) in enumerate(results)}
    assert_same_arrays(outputs, expected["outputs"], case.tolerance, "outputs")
    assert not case.compares("lods") or [lod for _, lod in results] == expected["lods"]


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith(("seq", "recurrent"))])
def test_the_graph_for_one_sequence_agrees_with_the_graph_for_many(name):
    expected = store.recording(name)
    program, fetches = parse_program(expected["program"].tobytes()), expected["names"]
    with CASES[name].built() as (_, feed, _):
        sequences = {key: tensor for key, tensor in feed.items() if len(tensor.lod()) == 1}
        for tensor in sequences.values():
            tensor.set_lod([[0, tensor.shape()[0]]])
        if not sequences or any(not tensor.shape()[0] for tensor in sequences.values()):
            pytest.skip("it is fed no rows of a sequence")
        try:
            fluid.Executor().run(program, feed, fetches, return_numpy=False)
            wanted = on_onnx(program, feed, fetches)
        except RefluidError:
            pytest.skip("its other inputs are made for several sequences, or it has no lowering")
        single = {lod_name(key, 0): ONE_SEQUENCE for key in sequences}
        actual = on_onnx(program, feed, fetches, single)
    for (values, lod), (wanted_values, wanted_lod) in zip(actual, wanted, strict=True):
        torch.testing.assert_close(values, wanted_values, rtol=1e-5, atol=1e-6, equal_nan=True)
        assert lod == wanted_lod
