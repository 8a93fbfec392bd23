"""A small convolutional classifier of any widths, and pruning it to narrower ones."""

from collections.abc import Sequence

import numpy as np
import paddle.fluid as fluid
from numpy.typing import NDArray

Weights = dict[str, NDArray[np.float32]]
NORM_PARTS = ("gain", "offset", "mean", "variance")


def classifier(image: fluid.Variable, widths: Sequence[int], classes: int) -> fluid.Variable:
    """The logits. The image is halved after the second convolution."""
    x = image
    for index, width in enumerate(widths):
        gain, offset, mean, variance = (f"norm{index}.{part}" for part in NORM_PARTS)
        stride = 2 if index == 1 else 1
        x = fluid.layers.conv2d(x, width, 3, stride, 1, param_attr=f"conv{index}", bias_attr=False)
        x = fluid.layers.batch_norm(
            x,
            "relu",
            param_attr=gain,
            bias_attr=offset,
            moving_mean_name=mean,
            moving_variance_name=variance,
        )
    x = fluid.layers.pool2d(x, pool_type="avg", global_pooling=True)
    return fluid.layers.fc(x, classes, param_attr="head", bias_attr="head.bias")


def pruned(weights: Weights, widths: Sequence[int]) -> Weights:
    """The weights with only each convolution's strongest filters, by their L1 norm."""
    result: Weights = {}
    before = np.arange(weights["conv0"].shape[1])
    for index, width in enumerate(widths):
        filters = weights[f"conv{index}"]
        kept = np.sort(np.argsort(np.abs(filters).sum((1, 2, 3)))[-width:])
        result[f"conv{index}"] = filters[kept][:, before]
        result |= {name: weights[name][kept] for name in (f"norm{index}.{p}" for p in NORM_PARTS)}
        before = kept
    return result | {"head": weights["head"][before], "head.bias": weights["head.bias"]}
