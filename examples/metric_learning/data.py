"""Labelled images on disk, and balanced batches of them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from sklearn.datasets import load_digits

from examples.common import ListError, read_list, write_list
from examples.common.images import read_image

COLUMNS = ("path", "label")
CLASSES_IN_BATCH, IMAGES_OF_EACH = 10, 5


class Images(NamedTuple):
    pixels: NDArray[np.float32]  # [images, 3, size, size], from 0 to 1
    labels: NDArray[np.int64]  # [images]

    def balanced_batch(self, rng: np.random.Generator) -> "Images":
        """Equally many images of several classes, so that each has positives and negatives."""
        classes = rng.permutation(np.unique(self.labels))[:CLASSES_IN_BATCH]
        members = (rng.permutation(np.flatnonzero(self.labels == label)) for label in classes)
        chosen = np.concatenate([np.resize(indices, IMAGES_OF_EACH) for indices in members])
        reach = self.pixels.shape[-1] // 8
        shifted = np.roll(self.pixels[chosen], rng.integers(-reach, reach + 1, 2), axis=(2, 3))
        return Images(shifted, self.labels[chosen])


def generate(folder: Path, count: int | None, seed: int) -> Path:
    """scikit-learn's handwritten digits, each at a random place, so that pixels compare poorly."""
    rng, digits, rows = np.random.default_rng(seed), load_digits(), []
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for index in rng.permutation(len(digits.images))[:count]:
        digit = Image.fromarray((digits.images[index] * 255 / 16).astype("uint8")).resize((11, 11))
        canvas = Image.new("L", (16, 16))
        canvas.paste(digit, tuple(rng.integers(6, size=2).tolist()))
        canvas.save(folder / "images" / f"{index}.png")
        rows.append((f"images/{index}.png", digits.target[index]))
    write_list(folder / "train.tsv", COLUMNS, rows[len(rows) // 3 :])
    write_list(folder / "test.tsv", COLUMNS, rows[: len(rows) // 3])
    return folder


def read(file: Path, size: int, encoding: str) -> Images:
    rows = read_list(file, COLUMNS, encoding)
    classes, labels = np.unique([row.label() for row in rows], return_inverse=True)
    if not 1 < len(classes) < len(labels):
        raise ListError(file, None, "retrieval needs two classes or more, and two images of one")
    pixels = np.array([read_image(row, row.path(), "RGB", size, size) for row in rows])
    return Images(pixels / np.float32(255), labels.astype("int64"))
