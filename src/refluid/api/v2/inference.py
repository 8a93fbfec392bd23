"""`paddle.inference`."""

from refluid.api.common.version import full_version
from refluid.inference import AnalysisConfig as Config
from refluid.inference import PaddleDType as DataType
from refluid.inference import PaddlePlace as PlaceType
from refluid.inference import Precision as PrecisionType
from refluid.inference import (
    Predictor,
    PredictorPool,
    create_predictor,
    get_num_bytes_of_data_type,
)
from refluid.inference import ZeroCopyTensor as Tensor

__all__ = [
    "Config",
    "DataType",
    "PlaceType",
    "PrecisionType",
    "Predictor",
    "PredictorPool",
    "Tensor",
    "create_predictor",
    "get_num_bytes_of_data_type",
    "get_trt_compile_version",
    "get_trt_runtime_version",
    "get_version",
]


def get_version() -> str:
    """A line with the release of Paddle that refluid stands in for."""
    return f"version: {full_version}\n"


def get_trt_compile_version() -> tuple[int, int, int]:
    """As in a Paddle that was built without TensorRT."""
    return 0, 0, 0


get_trt_runtime_version = get_trt_compile_version
