"""MobileNet (Howard et al., 2017), with the parameter names of Paddle 2.2's checkpoints."""

from typing import Any

from refluid.api.v2 import nn
from refluid.api.v2.tensor import flatten
from refluid.api.v2.vision.models.pretrained import with_weights
from refluid.ir import Variable

__all__ = ["MobileNetV1", "mobilenet_v1"]

# Each block's channels and stride.
_BLOCKS = {
    "conv2_1": (64, 1),
    "conv2_2": (128, 2),
    "conv3_1": (128, 1),
    "conv3_2": (256, 2),
    "conv4_1": (256, 1),
    "conv4_2": (512, 2),
    **{f"conv5_{number}": (512, 1) for number in range(1, 6)},
    "conv5_6": (1024, 2),
    "conv6": (1024, 1),
}


def _unit(channels: int, filters: int, size: int, stride: int = 1, groups: int = 1) -> nn.Layer:
    conv = nn.Conv2D(channels, filters, size, stride, size // 2, groups=groups, bias_attr=False)
    return nn.Sequential(
        ("_conv", conv), ("_norm_layer", nn.BatchNorm2D(filters)), ("_act", nn.ReLU())
    )


class MobileNetV1(nn.Layer):
    """Depthwise and pointwise convolutions in turn, for images [N, 3, H, W].

    Args:
        scale: a factor on every number of channels.
        num_classes: the number of scores. 0 leaves out the classifier, and gives features.
        with_pool: average the last feature map.
    """

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.scale, self.num_classes, self.with_pool = scale, num_classes, with_pool
        channels = int(32 * scale)
        self.conv1 = _unit(3, channels, 3, 2)
        self.dwsl = []
        for name, (width, stride) in _BLOCKS.items():
            block = nn.Sequential(
                ("_depthwise_conv", _unit(channels, channels, 3, stride, channels)),
                ("_pointwise_conv", _unit(channels, int(width * scale), 1)),
            )
            self.dwsl.append(self.add_sublayer(name, block))
            channels = int(width * scale)
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.fc = nn.Linear(channels, num_classes)

    def forward(self, x: Variable) -> Any:
        for block in (self.conv1, *self.dwsl):
            x = block(x)
        x = self.pool2d_avg(x) if self.with_pool else x
        return self.fc(flatten(x, 1)) if self.num_classes > 0 else x


def mobilenet_v1(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV1:
    """A `MobileNetV1`, which takes the keywords. `pretrained` downloads its weights from ImageNet."""
    return with_weights(MobileNetV1(scale, **kwargs), f"mobilenet_v1_x{float(scale)}", pretrained)
