"""Running saved models: the configuration, the predictor, and its two engines."""

from refluid.inference.config import (
    AnalysisConfig,
    NativeConfig,
    PaddlePassBuilder,
    PaddlePlace,
    Precision,
)
from refluid.inference.predictor import (
    AnalysisPredictor,
    PaddlePredictor,
    Predictor,
    PredictorPool,
    create_paddle_predictor,
    create_predictor,
)
from refluid.inference.tensors import (
    PaddleBuf,
    PaddleDType,
    PaddleTensor,
    ZeroCopyTensor,
    get_num_bytes_of_data_type,
)

__all__ = [
    "AnalysisConfig",
    "AnalysisPredictor",
    "NativeConfig",
    "PaddleBuf",
    "PaddleDType",
    "PaddlePassBuilder",
    "PaddlePlace",
    "PaddlePredictor",
    "PaddleTensor",
    "Precision",
    "Predictor",
    "PredictorPool",
    "ZeroCopyTensor",
    "create_paddle_predictor",
    "create_predictor",
    "get_num_bytes_of_data_type",
]
