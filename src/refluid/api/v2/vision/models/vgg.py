"""VGG (Simonyan and Zisserman, 2014), with the parameter names of Paddle's checkpoints."""

from collections.abc import Callable, Sequence
from typing import Any

from refluid.api.v2 import nn
from refluid.api.v2.nn.functional.support import named
from refluid.api.v2.tensor import flatten
from refluid.api.v2.vision.models.pretrained import with_weights
from refluid.ir import Variable

__all__ = ["VGG", "vgg11", "vgg13", "vgg16", "vgg19"]

_WIDTHS = 64, 128, 256, 512, 512


def _layout(*convolutions: int) -> list[int | str]:
    layout: list[int | str] = []
    for width, count in zip(_WIDTHS, convolutions, strict=True):
        layout += [*[width] * count, "M"]
    return layout


# By the paper's letters: the width of each convolution, and "M" for each pooling.
cfgs = {
    "A": _layout(1, 1, 2, 2, 2),
    "B": _layout(2, 2, 2, 2, 2),
    "D": _layout(2, 2, 3, 3, 3),
    "E": _layout(2, 2, 4, 4, 4),
}


def make_layers(cfg: Sequence[int | str], batch_norm: bool = False) -> nn.Sequential:
    """The `features` of a VGG, for one of `cfgs`."""
    layers: list[nn.Layer] = []
    channels = 3
    for width in cfg:
        if isinstance(width, str):
            layers.append(nn.MaxPool2D(2, 2))
            continue
        layers.append(nn.Conv2D(channels, width, 3, padding=1))
        layers += [nn.BatchNorm2D(width), nn.ReLU()] if batch_norm else [nn.ReLU()]
        channels = width
    return nn.Sequential(*layers)


class VGG(nn.Layer):
    """Convolutions, and three linear layers on top.

    Args:
        features: a layer that gives [N, 512, H, W].
        num_classes: the number of scores. 0 leaves out the classifier, and gives features.
        with_pool: average the last feature map down to 7 x 7.
    """

    def __init__(self, features: nn.Layer, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.features, self.num_classes, self.with_pool = features, num_classes, with_pool
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D((7, 7))
        if num_classes > 0:
            self.classifier = nn.Sequential(
                nn.Linear(512 * 7 * 7, 4096),
                nn.ReLU(),
                nn.Dropout(),
                nn.Linear(4096, 4096),
                nn.ReLU(),
                nn.Dropout(),
                nn.Linear(4096, num_classes),
            )

    def forward(self, x: Variable) -> Any:
        x = self.features(x)
        x = self.avgpool(x) if self.with_pool else x
        return self.classifier(flatten(x, 1)) if self.num_classes > 0 else x


def _vgg(name: str, letter: str) -> Callable[..., VGG]:
    def function(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
        """A `VGG`, which takes the keywords. `pretrained` downloads its weights from ImageNet."""
        network = VGG(make_layers(cfgs[letter], batch_norm), **kwargs)
        return with_weights(network, f"{name}_bn" if batch_norm else name, pretrained)

    return named(name, function)


vgg11 = _vgg("vgg11", "A")
vgg13 = _vgg("vgg13", "B")
vgg16 = _vgg("vgg16", "D")
vgg19 = _vgg("vgg19", "E")
