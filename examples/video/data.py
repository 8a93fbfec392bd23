"""Clips on disk: a folder of frames for each, and a list of folders and labels."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tqdm import tqdm, trange

from examples.common import Row, read_labels, read_list, write_list
from examples.common.images import read_image

COLUMNS = ("path", "label")
FRAMES = 8


class Clips(NamedTuple):
    frames: NDArray[np.uint8]  # [clips, FRAMES, 3, size, size]
    labels: NDArray[np.int64]  # [clips, 1]

    def feed(self, chosen: NDArray[np.intp]) -> dict[str, NDArray[np.generic]]:
        return {"clip": self.frames[chosen] / np.float32(255), "label": self.labels[chosen]}


def generate(folder: Path, directions: int, count: int, seed: int, size: int = 32) -> Path:
    """A spot drifts in one of `directions`. The edges wrap, so no single frame tells which."""
    rng = np.random.default_rng([seed, directions])
    pixels = np.indices((size, size)).transpose(1, 2, 0)
    rows = []
    for index in trange(count, desc="generating", unit="clip", leave=False):
        label, clip = index % directions, folder / "clips" / str(index)
        angle = 2 * np.pi * label / directions
        velocity = rng.uniform(2, 3) * np.array([np.sin(angle), np.cos(angle)])
        start, radius, colour = rng.uniform(0, size, 2), rng.uniform(2, 4), rng.uniform(80, 200, 3)
        clip.mkdir(parents=True, exist_ok=True)
        for time in range(FRAMES):
            offset = (pixels - start - time * velocity + size / 2) % size - size / 2
            spot = np.exp(-np.square(offset).sum(-1, keepdims=True) / (2 * radius**2))
            frame = spot * colour + rng.uniform(0, 50, (size, size, 3))
            Image.fromarray(frame.astype("uint8")).save(clip / f"{time}.jpg", quality=90)
        rows.append((f"clips/{index}", label))
    write_list(folder / "train.tsv", COLUMNS, rows[count // 4 :])
    write_list(folder / "test.tsv", COLUMNS, rows[: count // 4])
    return folder


def read(file: Path, size: int, encoding: str, classes: int | None = None) -> Clips:
    rows = read_list(file, COLUMNS, encoding)
    labels = read_labels(rows, classes)
    frames = [_sample_frames(row, size) for row in tqdm(rows, file.name, unit="clip", leave=False)]
    return Clips(np.array(frames), np.array(labels, "int64")[:, None])


def _sample_frames(row: Row, size: int) -> list[NDArray[np.uint8]]:
    """The middle frame of each of FRAMES equal parts."""
    suffixes = Image.registered_extensions()
    files = [file for file in row.path().glob("[!.]*") if file.suffix.lower() in suffixes]
    if not files:
        raise row.error(f"{row.path()} is not a folder of frames: ffmpeg -i VIDEO FOLDER/%d.jpg")
    files.sort(key=lambda file: [int(number) for number in re.findall(r"\d+", file.stem)])
    middles = ((np.arange(FRAMES) + 0.5) * len(files) / FRAMES).astype(int)
    return [read_image(row, files[index], "RGB", size, size) for index in middles]
