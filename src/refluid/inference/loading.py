"""From a model's files, or their bytes, to something that runs."""

import os
from pathlib import Path
from typing import TypeAlias

from refluid.errors import FileError
from refluid.formats.content import Format, identify, identify_bytes
from refluid.inference.deployment import Deployment
from refluid.inference.onnx_file import OnnxFile
from refluid.inference.options import Options
from refluid.io.models import graph_files, read_model
from refluid.values import Scope

Deployed: TypeAlias = Deployment | OnnxFile

_EXPORT = (
    "load it into its network, and export that with paddle.jit.save(layer, prefix, input_spec), "
    "or with save_inference_model for a Program"
)


def is_onnx(source: str | bytes) -> bool:
    if isinstance(source, bytes):
        return identify_bytes(source) == Format.ONNX
    return os.path.isfile(source) and identify(Path(source)) == Format.ONNX


def _refuse_checkpoint(source: str) -> None:
    """Raises if `source` leads to a training run's weights, and to no graph."""
    path = Path(source)
    if not path.name or graph_files(path) or os.path.isfile(f"{path}.pdmodel"):
        return
    namesakes = [Path(f"{path}.pdparams"), path.with_suffix(".pdparams")]
    inside = sorted(path.glob("*.pdparams")) if os.path.isdir(path) else []
    if found := next(filter(os.path.isfile, [*namesakes, *inside]), None):
        raise FileError(
            f"{found} is a training checkpoint: it holds weights, but no graph for a predictor to run",
            details=[] if os.path.exists(path) else [f"{path} does not exist"],
            fix=_EXPORT,
        )


def deploy(source: str | bytes, params: str | bytes | None, options: Options) -> Deployed:
    """`source` is a model's folder, prefix, graph file or .onnx file, or a file's bytes."""
    if is_onnx(source):
        return OnnxFile(source, options)
    if isinstance(source, str):
        _refuse_checkpoint(source)
    model, scope = read_model(source, params), Scope()
    if not model.fetch_names:
        raise FileError(
            f"{source if isinstance(source, str) else 'the graph in memory'} names no outputs: "
            "it is a training checkpoint, not an inference model",
            fix=_EXPORT,
        )
    model.assign(scope)
    return Deployment(model.program, model.feed_names, model.fetch_names, scope, options)
