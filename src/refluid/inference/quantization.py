"""From a float32 model and samples of its inputs to an int8 ONNX model, by ONNX Runtime's quantizer."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from tqdm import tqdm

from refluid.errors import ArgumentError, FeedError, RefluidError, UnsupportedError
from refluid.export import input_spec
from refluid.inference.batches import Batch, conformed_batch
from refluid.inference.deployment import optimized
from refluid.inference.engines import Declined
from refluid.inference.loading import Deployed, deploy
from refluid.inference.onnx_file import CALIBRATED, OnnxFile
from refluid.inference.options import Options
from refluid.inference.samples import each_sample, for_inputs, run_on_files
from refluid.inference.sessions import lowered, widened
from refluid.passes.inference import PASSES, shifts

_DATA = "the calibration data"
_PRODUCTS = ("Conv", "Gemm", "MatMul")
# These stay in int8 between convolutions. Elsewhere they would round masks and scores, for no gain.
_BETWEEN = ("Add", "AveragePool", "Clip", "Concat", "GlobalAveragePool", "MaxPool", "Relu")
_OPTIONS = Options(
    passes=("is_test_pass", *(name for name in PASSES if name != shifts.NAME)), table_mb=0
)


class Deviation(NamedTuple):
    """How far one output of the int8 model is from the float32 model's, over all samples."""

    name: str
    relative: float  # The mean absolute error, over the mean absolute value.
    largest: float
    same_top: float | None  # For scores: the share of rows whose highest is in the same place.
    reshaped: int  # Samples whose result has another shape, as after NMS. They are left out.


class Quantized(NamedTuple):
    model: bytes
    products: int
    samples: int
    deviations: list[Deviation]


def _chosen_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Products with float32 weights, and what lies between convolutions."""
    weights = {w.name for w in graph.initializer if w.data_type == onnx.TensorProto.FLOAT}
    rounded: set[str] = set()
    chosen = []
    for node in graph.node:
        data = node.input[:1] if node.op_type == "Clip" else node.input
        follows = node.op_type in _BETWEEN and rounded.issuperset(data)
        if follows or (node.op_type in _PRODUCTS and node.input[1] in weights):
            chosen.append(node)
            if follows or node.op_type == "Conv":
                rounded.update(node.output)
    return chosen


def _run_all(model: Deployed, samples: Sequence[Batch], progress: "tqdm[Any]") -> Iterator[Batch]:
    for index, sample in enumerate(samples):
        try:
            yield run_on_files(model, sample)
        except RefluidError as error:
            error.details.append(f"in sample {index} of {_DATA}")
            raise
        progress.update()


def _deviation(name: str, got: Sequence[Batch], wanted: Sequence[Batch]) -> Deviation:
    pairs = [
        (a[name], b[name])
        for a, b in zip(got, wanted, strict=True)
        if a[name].shape == b[name].shape
    ]
    error = size = largest = 0.0
    tops = []
    for a, b in pairs:
        gaps = np.abs(a.astype(np.float64) - b)
        error, size = error + gaps.sum(), size + np.abs(b.astype(np.float64)).sum()
        largest = max(largest, gaps.max(initial=0))
        if b.dtype.kind == "f" and b.ndim in (2, 3) and b.shape[-1] > 1:
            tops += list((a.argmax(-1) == b.argmax(-1)).ravel())
    relative = float(error / size if size else error)
    same_top = float(np.mean(tops)) if tops else None
    return Deviation(name, relative, float(largest), same_top, len(got) - len(pairs))


def _quantized(
    model: onnx.ModelProto, samples: Iterator[Batch], reduce_range: bool
) -> onnx.ModelProto:
    """Unsigned activations with signed weights are what VNNI instructions multiply."""
    from onnxruntime import quantization
    from onnxruntime.quantization.quant_utils import add_pre_process_metadata

    class Reader:
        def get_next(self) -> Batch | None:
            return next(samples, None)

    chosen = _chosen_nodes(model.graph)
    add_pre_process_metadata(model)  # The passes have done what that step would.
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "float32.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, source)
        quantization.quantize_static(
            source,
            target,
            Reader(),
            quant_format=quantization.QuantFormat.QDQ,
            op_types_to_quantize=sorted({node.op_type for node in chosen}),
            nodes_to_quantize=[node.name for node in chosen],
            per_channel=True,
            reduce_range=reduce_range,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            extra_options={"OpTypesToExcludeOutputQuantization": ["Gemm", "MatMul"]},
        )
        return onnx.load(target)


def _in_float32(original: Deployed, sample: Batch) -> onnx.ModelProto:
    if isinstance(original, OnnxFile):
        return onnx.load(original.name, format="protobuf")
    declared = [original.program.global_block().var(name) for name in original.feeds]
    specs = {variable.name: input_spec(variable) for variable in declared}
    with contextlib.suppress(Declined):
        specs = widened(specs, conformed_batch(sample, declared))
    return lowered(
        optimized(original.program, original.feeds, original.fetches, original.scope, _OPTIONS),
        specs,
    ).embedded()


def quantize(path: Path, arrays: Batch, reduce_range: bool = False) -> Quantized:
    """`arrays` has the samples of each input along its first axis. Progress shows on a terminal."""
    original = deploy(str(path), None, _OPTIONS)
    data = for_inputs(arrays, original.inputs, _DATA)
    if flawed := [name for name in original.inputs if not np.isfinite(data[name]).all()]:
        raise FeedError(
            f"`{flawed[0]}` in {_DATA} holds NaN or infinity", fix="leave those samples out"
        )
    samples = list(each_sample(data, original.inputs, _DATA))
    with tqdm(
        total=3 * len(samples), desc="running in float32", leave=False, disable=None
    ) as progress:
        wanted = list(_run_all(original, samples, progress))
        model = _in_float32(original, samples[0])
        products = sum(node.op_type in _PRODUCTS for node in _chosen_nodes(model.graph))
        if not products:
            raise ArgumentError(
                f"{path} has no convolution or product with float32 weights to quantize"
            )
        floating = OnnxFile(model.SerializeToString(), _OPTIONS)
        floating.run(samples[0])

        def feeding() -> Iterator[Batch]:
            for sample in samples:
                yield floating.fitted(sample)
                progress.update()

        progress.set_description("calibrating")
        try:
            model = _quantized(model, feeding(), reduce_range)
        except RefluidError:
            raise
        except Exception as error:
            raise UnsupportedError(
                f"ONNX Runtime's quantizer cannot take {path}",
                details=[f"because: {error!s:.200}"],
                fix="run it in float32",
            ) from None
        for name in original.inputs:
            model.metadata_props.add(key=CALIBRATED + name, value=str(list(samples[0][name].shape)))
        content = model.SerializeToString()
        progress.set_description("running in int8")
        got = list(_run_all(OnnxFile(content, _OPTIONS), samples, progress))
    deviations = [_deviation(name, got, wanted) for name in original.fetches]
    return Quantized(content, products, len(samples), deviations)
