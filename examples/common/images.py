"""Pictures that a list file names."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from examples.common.lists import Row


def read_image(row: Row, path: Path, mode: str, height: int, width: int) -> NDArray[np.uint8]:
    """Channels first, upright, and stretched to the size. `mode` is "L" (grey) or "RGB"."""
    try:
        with Image.open(path) as stored:
            image = ImageOps.exif_transpose(stored).convert("RGBA")
    except OSError as error:
        raise row.error(f"{path} cannot be read as an image: {error}") from None
    on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    pixels = np.asarray(on_white.convert(mode).resize((width, height)), np.uint8)
    return pixels.reshape(height, width, -1).transpose(2, 0, 1)
