"""From a model's files, or their bytes, to something that runs."""

import os
from pathlib import Path
from typing import TypeAlias

from refluid.formats.content import Format, identify, identify_bytes
from refluid.inference.deployment import Deployment
from refluid.inference.onnx_file import OnnxFile
from refluid.inference.options import Options
from refluid.io.models import read_model
from refluid.values import Scope

Deployed: TypeAlias = Deployment | OnnxFile


def is_onnx(source: str | bytes) -> bool:
    if isinstance(source, bytes):
        return identify_bytes(source) == Format.ONNX
    return os.path.isfile(source) and identify(Path(source)) == Format.ONNX


def deploy(source: str | bytes, params: str | bytes | None, options: Options) -> Deployed:
    if is_onnx(source):
        return OnnxFile(source, options)
    model, scope = read_model(source, params), Scope()
    model.assign(scope)
    return Deployment(model.program, model.feed_names, model.fetch_names, scope, options)
