"""Images as arrays of height x width x BGR. Decoding and resizing need OpenCV."""

import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from refluid.errors import FileError, ShapeError

Image: TypeAlias = np.ndarray[Any, Any]


def _decoded(content: bytes, is_color: bool, what: str) -> Image:
    cv2 = importlib.import_module("cv2")
    image: Image | None = cv2.imdecode(np.frombuffer(content or b" ", "uint8"), int(is_color))
    if image is None:
        raise FileError(f"{what} is not an image that OpenCV can read")
    return image


def load_image_bytes(bytes: bytes, is_color: bool = True) -> Image:
    return _decoded(bytes, is_color, "the data")


def load_image(file: str, is_color: bool = True) -> Image:
    return _decoded(Path(file).read_bytes(), is_color, file)


def resize_short(im: Image, size: int) -> Image:
    """Scale the image so that its shorter side is `size`."""
    cv2, shorter = importlib.import_module("cv2"), min(im.shape[:2])
    height, width = (size * side // shorter for side in im.shape[:2])
    return np.asarray(cv2.resize(im, (width, height), interpolation=cv2.INTER_CUBIC))


def to_chw(im: Image, order: Sequence[int] = (2, 0, 1)) -> Image:
    return im.transpose(order)


def center_crop(im: Image, size: int, is_color: bool = True) -> Image:
    top, left = ((side - size) // 2 for side in im.shape[:2])
    return im[top : top + size, left : left + size]


def random_crop(im: Image, size: int, is_color: bool = True) -> Image:
    if size > min(im.shape[:2]):
        raise ShapeError(f"cannot crop {size} pixels from an image of shape {list(im.shape)}")
    top, left = (np.random.randint(side - size + 1) for side in im.shape[:2])
    return im[top : top + size, left : left + size]


def left_right_flip(im: Image, is_color: bool = True) -> Image:
    return im[:, ::-1]


def simple_transform(
    im: Image,
    resize_size: int,
    crop_size: int,
    is_train: bool,
    is_color: bool = True,
    mean: Any = None,
) -> Image:
    """Resize, crop (for training at random, and perhaps flipped), put channels first, centre."""
    im = (random_crop if is_train else center_crop)(resize_short(im, resize_size), crop_size)
    if is_train and np.random.randint(2) == 0:
        im = left_right_flip(im)
    im = (to_chw(im) if im.ndim == 3 else im).astype("float32")
    if mean is not None:
        mean = np.array(mean, "float32")
        im -= mean[:, None, None] if mean.ndim == 1 and is_color else mean
    return im


def load_and_transform(
    filename: str,
    resize_size: int,
    crop_size: int,
    is_train: bool,
    is_color: bool = True,
    mean: Any = None,
) -> Image:
    image = load_image(filename, is_color)
    return simple_transform(image, resize_size, crop_size, is_train, is_color, mean)
