"""Paddle's weights from ImageNet."""

from typing import TypeVar

from refluid.data import downloads
from refluid.eager import Layer, files
from refluid.errors import UnsupportedError, listing

Network = TypeVar("Network", bound=Layer)

_FOLDER = "https://paddle-hapi.bj.bcebos.com/models/"
_CHECKSUMS = {
    "mobilenet_v1_x1.0": "42a154c2f26f86e7457d6daded114e8c",
    "mobilenet_v2_x1.0": "0340af0a901346c8d46f4529882fb63d",
    "resnet18": "cf548f46534aa3560945be4b95cd11c4",
    "resnet34": "8d2275cf8706028345f78ac0e1d31969",
    "resnet50": "ca6f485ee1ab0492d38f323885b0ad80",
    "resnet101": "02f35f034ca3858e1e54d4036443c92d",
    "resnet152": "7ad16a2f1e7333859ff986138630fd7a",
    "vgg16": "89bbffc0f87d260be9b8cdc169c991c4",
    "vgg19": "23b18bb13d8894f60f54e642be79a0dd",
}


def with_weights(network: Network, name: str, pretrained: bool) -> Network:
    """The network, and if `pretrained` with the weights of that name, which are downloaded once."""
    if not pretrained:
        return network
    if name not in _CHECKSUMS:
        raise UnsupportedError(
            f"refluid knows no weights for {name}, only for {listing(_CHECKSUMS)}",
            fix="pass pretrained=False, then call set_state_dict(paddle.load(PATH))",
        )
    path = downloads.get_weights_path_from_url(f"{_FOLDER}{name}.pdparams", _CHECKSUMS[name])
    network.set_state_dict(files.load(path))
    return network
