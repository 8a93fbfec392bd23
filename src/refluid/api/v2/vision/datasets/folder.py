"""Data sets of the files in a folder."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from refluid.api.v2.vision.datasets.archives import Transform
from refluid.api.v2.vision.image import get_image_backend, image_load
from refluid.api.v2.vision.transforms.functional import Picture
from refluid.data.samplers import Dataset
from refluid.errors import FileError

__all__ = ["DatasetFolder", "ImageFolder"]

IMG_EXTENSIONS = ".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp"


def default_loader(path: str) -> Picture:
    """An RGB picture, of the kind that `set_image_backend` chose."""
    if get_image_backend() == "cv2":
        return image_load(path)[..., ::-1].copy()
    with image_load(path, "pil") as image:
        return image.convert("RGB")


class _Folder(Dataset):
    samples: list[Any]

    def __init__(
        self,
        root: str,
        loader: Callable[[str], Any] | None,
        extensions: Sequence[str] | None,
        transform: Transform,
        is_valid_file: Callable[[str], bool] | None,
    ) -> None:
        self.root, self.loader, self.transform = root, loader or default_loader, transform
        self.extensions = extensions or IMG_EXTENSIONS
        self._is_valid_file = None if extensions else is_valid_file
        if not os.path.isdir(os.path.expanduser(root)):
            raise FileError(f"there is no folder {root}")

    def _takes(self, path: str) -> bool:
        if self._is_valid_file is not None:
            return self._is_valid_file(path)
        return path.lower().endswith(tuple(ending.lower() for ending in self.extensions))

    def _files(self, *inner: str) -> list[str]:
        walk = sorted(
            os.walk(os.path.join(os.path.expanduser(self.root), *inner), followlinks=True)
        )
        paths = (os.path.join(folder, name) for folder, _, names in walk for name in sorted(names))
        return list(filter(self._takes, paths))

    def _require_samples(self, where: str) -> None:
        if not self.samples:
            raise FileError(
                f"{where} no file to take", details=[f"extensions: {' '.join(self.extensions)}"]
            )

    def _read(self, path: str) -> Any:
        sample = self.loader(path)
        return sample if self.transform is None else self.transform(sample)

    def __len__(self) -> int:
        return len(self.samples)


class DatasetFolder(_Folder):
    """Pairs of a file and its class, for files laid out as ROOT/CLASS/FILE.

    Args:
        root: the folder. Classes are numbered in the order of their names.
        loader: reads a path, by default as an RGB picture.
        extensions: the endings of the files to take, by default those of pictures.
        transform: a function that each sample goes through.
        is_valid_file: says which paths to take, if `extensions` is not given.
    """

    def __init__(
        self,
        root: str,
        loader: Callable[[str], Any] | None = None,
        extensions: Sequence[str] | None = None,
        transform: Transform = None,
        is_valid_file: Callable[[str], bool] | None = None,
    ) -> None:
        super().__init__(root, loader, extensions, transform, is_valid_file)
        with os.scandir(os.path.expanduser(root)) as entries:
            self.classes = sorted(entry.name for entry in entries if entry.is_dir())
        self.class_to_idx = {name: index for index, name in enumerate(self.classes)}
        self.samples = [
            (path, index) for name, index in self.class_to_idx.items() for path in self._files(name)
        ]
        self.targets = [index for _, index in self.samples]
        self._require_samples(f"the folders inside {root} hold")

    def __getitem__(self, index: int) -> tuple[Any, int]:
        path, target = self.samples[index]
        return self._read(path), target


class ImageFolder(_Folder):
    """Every file under a folder, each as a list of one sample.

    Args:
        root: the folder.
        loader: reads a path, by default as an RGB picture.
        extensions: the endings of the files to take, by default those of pictures.
        transform: a function that each sample goes through.
        is_valid_file: says which paths to take, if `extensions` is not given.
    """

    def __init__(
        self,
        root: str,
        loader: Callable[[str], Any] | None = None,
        extensions: Sequence[str] | None = None,
        transform: Transform = None,
        is_valid_file: Callable[[str], bool] | None = None,
    ) -> None:
        super().__init__(root, loader, extensions, transform, is_valid_file)
        self.samples = self._files()
        self._require_samples(f"{root} holds")

    def __getitem__(self, index: int) -> list[Any]:
        return [self._read(self.samples[index])]
