"""Pictures' files as tensors."""

import io

import numpy as np

from refluid.api.v2.nn.functional.support import chosen
from refluid.api.v2.vision.transforms.functional import library
from refluid.eager import Tensor, require_imperative, to_tensor
from refluid.errors import FileError

__all__ = ["decode_jpeg", "read_file"]

_MODES = {"unchanged": None, "gray": "L", "rgb": "RGB"}


def read_file(filename: str, name: str | None = None) -> Tensor:
    """The bytes of a file, as uint8 of [size]. In imperative mode."""
    require_imperative("paddle.vision.ops.read_file")
    content: Tensor = to_tensor(np.fromfile(filename, "uint8"))
    return content


def decode_jpeg(x: Tensor, mode: str = "unchanged", name: str | None = None) -> Tensor:
    """What `read_file` gave, as uint8 of [C, H, W]: "unchanged", "gray" or "rgb". In imperative mode."""
    require_imperative("paddle.vision.ops.decode_jpeg")
    colours = _MODES[chosen(mode, _MODES, "mode")]
    try:
        image = library("PIL.Image").open(io.BytesIO(x.numpy().tobytes()), formats=["JPEG"])
        pixels = np.atleast_3d(image.convert(colours) if colours else image)
    except OSError:
        raise FileError("decode_jpeg is given bytes that are not a whole JPEG file") from None
    picture: Tensor = to_tensor(pixels.transpose(2, 0, 1).copy())
    return picture
