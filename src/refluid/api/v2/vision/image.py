"""Reading pictures, with Pillow or with OpenCV."""

import os

from refluid.api.v2.nn.functional.support import chosen
from refluid.api.v2.vision.transforms.functional import Picture, library, to_tensor
from refluid.errors import FileError

__all__ = ["get_image_backend", "image_load", "set_image_backend"]

_BACKENDS = ("pil", "cv2", "tensor")
_backend = "pil"


def set_image_backend(backend: str) -> None:
    """Choose what data sets give: "pil" for Pillow's images, or "cv2" for arrays."""
    global _backend
    _backend = chosen(backend, _BACKENDS, "backend")


def get_image_backend() -> str:
    """What `set_image_backend` chose: at first "pil"."""
    return _backend


def image_load(path: str | os.PathLike[str], backend: str | None = None) -> Picture:
    """A Pillow image for "pil", a BGR array of [H, W, 3] for "cv2", or else a [C, H, W] tensor."""
    backend = chosen(backend or _backend, _BACKENDS, "backend")
    if backend != "cv2":
        image = library("PIL.Image").open(path)
        return image if backend == "pil" else to_tensor(image)
    pixels = library("cv2").imread(os.fspath(path))
    if pixels is None:
        raise FileError(f"{path} is missing, or is no picture that OpenCV reads")
    return pixels
