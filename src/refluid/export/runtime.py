"""Loading ONNX Runtime, which is slow and so waits until it is needed."""

import os
from typing import Any


def load_onnxruntime() -> Any:
    """The module, without its telemetry unless the user has set ORT_DISABLE_TELEMETRY=0.

    Recent releases report their use to their maker by default, from a thread for which a forked
    child waits for ever when it exits.
    """
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime
