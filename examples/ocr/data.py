"""Lines of text on disk: an image for each, and a list of images and what they say."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from tqdm import tqdm

from examples.common import read_list, write_list
from examples.common.images import read_image

COLUMNS = ("path", "text")
HEIGHT = 24
CHARACTERS = "0123456789ACEFHKLMNPRTXY"


class Lines(NamedTuple):
    images: NDArray[np.uint8]  # [lines, 1, HEIGHT, width]
    texts: list[str]

    def pixels(self, chosen: NDArray[np.intp]) -> NDArray[np.floating]:
        return self.images[chosen] / np.float32(255)


def generate(folder: Path, count: int, seed: int, width: int = 96) -> Path:
    """Different strings of 3 to 6 characters in Pillow's own font, shifted, shaded and noisy."""
    rng = np.random.default_rng(seed)
    fonts = [ImageFont.load_default(size) for size in (15, 16, 17)]
    texts = ("".join(rng.choice(list(CHARACTERS), rng.integers(3, 7))) for _ in range(count))
    rows = [(f"images/{index}.png", text) for index, text in enumerate(dict.fromkeys(texts))]
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for path, text in tqdm(rows, "generating", unit="image", leave=False):
        paper, font = rng.normal(rng.uniform(170, 230), 8, (HEIGHT, width)), fonts[rng.integers(3)]
        image = Image.fromarray(paper.clip(0, 255).astype("uint8"))
        corner = rng.uniform(0, 10), rng.uniform(0, 4)
        ImageDraw.Draw(image).text(corner, text, int(rng.integers(80)), font)
        image.save(folder / path)
    write_list(folder / "train.tsv", COLUMNS, rows[count // 8 :])
    write_list(folder / "test.tsv", COLUMNS, rows[: count // 8])
    return folder


def read(file: Path, width: int, encoding: str) -> Lines:
    rows = read_list(file, COLUMNS, encoding)
    progress = tqdm(rows, file.name, unit="image", leave=False)
    images = [read_image(row, row.path(), "L", HEIGHT, width) for row in progress]
    return Lines(np.array(images), [row["text"] for row in rows])
