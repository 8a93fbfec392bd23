"""Residual networks (He et al., 2015), with the parameter names of Paddle's checkpoints."""

from collections.abc import Callable
from typing import Any, TypeAlias

from refluid.api.v2.nn import AdaptiveAvgPool2D, MaxPool2D, ReLU
from refluid.api.v2.nn.convolution import Conv2D
from refluid.api.v2.nn.dense import Linear
from refluid.api.v2.nn.functional.support import named
from refluid.api.v2.nn.normalization import BatchNorm2D
from refluid.api.v2.tensor import flatten
from refluid.api.v2.vision.models.pretrained import with_weights
from refluid.eager.containers import Sequential
from refluid.eager.layer import Layer
from refluid.errors import ArgumentError
from refluid.ir import Variable

__all__ = [
    "BasicBlock",
    "BottleneckBlock",
    "ResNet",
    "resnet18",
    "resnet34",
    "resnet50",
    "resnet101",
    "resnet152",
    "resnext50_32x4d",
    "resnext50_64x4d",
    "resnext101_32x4d",
    "resnext101_64x4d",
    "resnext152_32x4d",
    "resnext152_64x4d",
    "wide_resnet50_2",
    "wide_resnet101_2",
]

Norm: TypeAlias = Callable[[int], Layer]

_BLOCKS_BY_STAGE = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}


def _conv(
    channels: int, filters: int, size: int, stride: int = 1, dilation: int = 1, groups: int = 1
) -> Conv2D:
    padding = dilation * (size // 2)
    return Conv2D(channels, filters, size, stride, padding, dilation, groups, bias_attr=False)


class _Residual(Layer):
    """Convolutions with their norms, and a shortcut around them."""

    expansion: int
    _depth: int

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: Layer | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Norm | None = None,
    ) -> None:
        super().__init__()
        if self._depth == 2:
            if (groups, base_width, dilation) != (1, 64, 1):
                raise ArgumentError(
                    "a BasicBlock has no groups, width or dilation", fix="use BottleneckBlock"
                )
            plan = [(inplanes, planes, 3, stride), (planes, planes, 3, 1)]
        else:
            width = planes * base_width // 64 * groups
            middle: Any = width, width, 3, stride, dilation, groups
            plan = [(inplanes, width, 1, 1), middle, (width, planes * self.expansion, 1, 1)]
        for number, sizes in enumerate(plan, 1):
            self.add_sublayer(f"conv{number}", _conv(*sizes))
            self.add_sublayer(f"bn{number}", (norm_layer or BatchNorm2D)(sizes[1]))
        self.relu, self.downsample, self.stride = ReLU(), downsample, stride

    def forward(self, x: Variable) -> Any:
        y = self.bn1(self.conv1(x))
        for number in range(2, self._depth + 1):
            y = getattr(self, f"bn{number}")(getattr(self, f"conv{number}")(self.relu(y)))
        return self.relu(y + (x if self.downsample is None else self.downsample(x)))


class BasicBlock(_Residual):
    expansion, _depth = 1, 2


class BottleneckBlock(_Residual):
    expansion, _depth = 4, 3


class ResNet(Layer):
    """Without `with_pool` and with a `num_classes` of 0, it gives the last stage's features."""

    def __init__(
        self,
        block: type[_Residual],
        depth: int = 50,
        width: int = 64,
        num_classes: int = 1000,
        with_pool: bool = True,
        groups: int = 1,
    ) -> None:
        super().__init__()
        if depth not in _BLOCKS_BY_STAGE:
            raise ArgumentError(
                f"there is no ResNet of depth {depth}", fix=f"pass one of {list(_BLOCKS_BY_STAGE)}"
            )
        self.groups, self.base_width, self.inplanes, self.dilation = groups, width, 64, 1
        self.num_classes, self.with_pool = num_classes, with_pool
        self._norm_layer: Norm = BatchNorm2D
        self.conv1, self.bn1 = _conv(3, 64, 7, 2), BatchNorm2D(64)
        self.relu, self.maxpool = ReLU(), MaxPool2D(3, 2, 1)
        for stage, count in enumerate(_BLOCKS_BY_STAGE[depth]):
            blocks = self._make_layer(block, 64 << stage, count, 2 if stage else 1)
            self.add_sublayer(f"layer{stage + 1}", blocks)
        if with_pool:
            self.avgpool = AdaptiveAvgPool2D((1, 1))
        if num_classes > 0:
            self.fc = Linear(self.inplanes, num_classes)

    def _make_layer(
        self,
        block: type[_Residual],
        planes: int,
        blocks: int,
        stride: int = 1,
        dilate: bool = False,
    ) -> Sequential:
        """One stage. `dilate` drops its stride, and dilates the next stage instead."""
        channels, self.inplanes = self.inplanes, planes * block.expansion
        shortcut, options = None, (self.groups, self.base_width, self.dilation, self._norm_layer)
        if dilate:
            self.dilation, stride = self.dilation * stride, 1
        if stride != 1 or channels != self.inplanes:
            projection = _conv(channels, self.inplanes, 1, stride)
            shortcut = Sequential(projection, self._norm_layer(self.inplanes))
        first = block(channels, planes, stride, shortcut, *options)
        rest = (
            block(self.inplanes, planes, 1, None, self.groups, self.base_width, 1, self._norm_layer)
            for _ in range(blocks - 1)
        )
        return Sequential(first, *rest)

    def forward(self, x: Variable) -> Any:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        x = self.avgpool(x) if self.with_pool else x
        return self.fc(flatten(x, 1)) if self.num_classes > 0 else x


def _resnet(name: str, depth: int, width: int = 64, groups: int = 1) -> Callable[..., ResNet]:
    def function(pretrained: bool = False, **kwargs: Any) -> ResNet:
        """A `ResNet`, which takes the keywords. `pretrained` downloads its weights from ImageNet."""
        block = BasicBlock if depth < 50 else BottleneckBlock
        network = ResNet(block, depth, **{"width": width, "groups": groups, **kwargs})
        return with_weights(network, name, pretrained)

    return named(name, function)


resnet18 = _resnet("resnet18", 18)
resnet34 = _resnet("resnet34", 34)
resnet50 = _resnet("resnet50", 50)
resnet101 = _resnet("resnet101", 101)
resnet152 = _resnet("resnet152", 152)
resnext50_32x4d = _resnet("resnext50_32x4d", 50, 4, 32)
resnext50_64x4d = _resnet("resnext50_64x4d", 50, 4, 64)
resnext101_32x4d = _resnet("resnext101_32x4d", 101, 4, 32)
resnext101_64x4d = _resnet("resnext101_64x4d", 101, 4, 64)
resnext152_32x4d = _resnet("resnext152_32x4d", 152, 4, 32)
resnext152_64x4d = _resnet("resnext152_64x4d", 152, 4, 64)
wide_resnet50_2 = _resnet("wide_resnet50_2", 50, 128)
wide_resnet101_2 = _resnet("wide_resnet101_2", 101, 128)
