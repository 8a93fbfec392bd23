"""The transforms of `paddle.vision`, with Python's `random` seeded."""

import random

import numpy as np
import paddle
from PIL import Image

from parity import reasons
from parity.case import Case, fluid

PIXELS = np.random.RandomState(0).randint(0, 256, (7, 10, 3)).astype("uint8")
CASES = {}


def add(name, *args, arrays=True, **options):
    def case(picture):
        def build():
            random.seed(3)
            transform = getattr(paddle.vision.transforms, name.split("-")[0])(*args, **options)
            with fluid.dygraph.guard():
                results = [np.array(transform(picture), "float32") for _ in range(3)]
            return [paddle.assign(result) for result in results]

        return Case(build).but(grad=False, names=reasons.LATER_NAMES)

    CASES[name] = case(Image.fromarray(PIXELS))
    if arrays:
        CASES[name + "-array"] = case(PIXELS)


add("Normalize", [1, 2, 3], [2, 3, 4], "HWC")
add("Transpose")
add("CenterCrop", (4, 5))
add("RandomCrop", 5, 1, arrays=False)
add("RandomCrop-small", (9, 4), pad_if_needed=True, arrays=False)
add("Resize", 4, arrays=False)
add("Resize-both", (9, 4), "nearest", arrays=False)
add("RandomHorizontalFlip", arrays=False)
add("RandomVerticalFlip", 0.4, arrays=False)
add("Pad", (1, 2), (9, 8, 7), arrays=False)
add("Pad-reflect", (1, 2, 3, 0), padding_mode="reflect", arrays=False)
add("Grayscale", 3, arrays=False)
for name in ("Brightness", "Contrast", "Saturation", "Hue"):
    add(name + "Transform", 0.4, arrays=False)
add("ColorJitter", 0.4, 0.5, 0.3, 0, arrays=False)
add("RandomRotation", 40, arrays=False)
add("RandomRotation-expand", (10, 80), "bilinear", True, (2, 3), (9, 8, 7), arrays=False)
