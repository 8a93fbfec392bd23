"""The standard data sets of pictures, read from their published archives."""

import io
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from refluid.api.v2.nn.functional.support import chosen
from refluid.api.v2.utils.lazy_import import try_import
from refluid.api.v2.vision.image import get_image_backend
from refluid.api.v2.vision.transforms.functional import Picture, library
from refluid.build.functions.dtypes import get_default_dtype
from refluid.data.samplers import Dataset
from refluid.data.sets import cifar, flowers, mnist, voc2012
from refluid.data.sets._archives import member, members
from refluid.data.sets.common import located

__all__ = ["MNIST", "VOC2012", "Cifar10", "Cifar100", "FashionMNIST", "Flowers"]

Transform: TypeAlias = Callable[[Any], Any] | None


class _Pictures(Dataset):
    _modes: tuple[str, ...] = ("train", "test")

    def __init__(self, mode: str, transform: Transform, backend: str | None) -> None:
        self.mode = chosen(mode.lower(), self._modes, "mode")
        self.backend = chosen(backend or get_image_backend(), ("pil", "cv2"), "backend")
        self.transform, self.dtype = transform, get_default_dtype()

    def _from_pixels(self, pixels: Any) -> Picture:
        if self.backend == "cv2":
            return pixels
        return library("PIL.Image").fromarray(pixels.astype("uint8"))

    def _from_file(self, content: bytes) -> Picture:
        image = library("PIL.Image").open(io.BytesIO(content))
        return np.array(image) if self.backend == "cv2" else image

    def _finished(self, image: Picture, transform: Transform) -> Picture:
        image = image if transform is None else transform(image)
        return image.astype(self.dtype) if self.backend == "cv2" else image


class MNIST(_Pictures):
    """Handwritten digits: a grey picture of 28 x 28, and its digit as int64 of [1].

    Args:
        image_path, label_path: the two gzipped IDX files.
        mode: "train" or "test".
        transform: a function that each picture goes through.
        download: fetch a file that is not named, unless it is in ~/.cache/paddle/dataset.
        backend: "pil" for Pillow's images, or "cv2" for arrays of floats.
    """

    NAME = "mnist"
    URL_PREFIX = mnist.URL_PREFIX
    TRAIN_IMAGE_URL, TRAIN_IMAGE_MD5 = mnist.TRAIN_IMAGE_URL, mnist.TRAIN_IMAGE_MD5
    TRAIN_LABEL_URL, TRAIN_LABEL_MD5 = mnist.TRAIN_LABEL_URL, mnist.TRAIN_LABEL_MD5
    TEST_IMAGE_URL, TEST_IMAGE_MD5 = mnist.TEST_IMAGE_URL, mnist.TEST_IMAGE_MD5
    TEST_LABEL_URL, TEST_LABEL_MD5 = mnist.TEST_LABEL_URL, mnist.TEST_LABEL_MD5

    def __init__(
        self,
        image_path: str | None = None,
        label_path: str | None = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, transform, backend)

        def file(path: str | None, kind: str) -> str:
            key = f"{self.mode.upper()}_{kind}"
            url, md5sum = getattr(self, f"{key}_URL"), getattr(self, f"{key}_MD5")
            return located(path, url, md5sum, self.NAME, download)

        self.image_path, self.label_path = file(image_path, "IMAGE"), file(label_path, "LABEL")
        self.images = list(mnist.rows(self.image_path).astype("float32"))
        self.labels = list(mnist.rows(self.label_path).astype("int64"))

    def __getitem__(self, idx: int) -> tuple[Picture, Any]:
        image = self._from_pixels(np.reshape(self.images[idx], [28, 28]))
        return self._finished(image, self.transform), self.labels[idx].copy()

    def __len__(self) -> int:
        return len(self.labels)


class FashionMNIST(MNIST):
    """Ten kinds of clothes, laid out as `MNIST` is."""

    NAME = "fashion-mnist"
    URL_PREFIX = "https://dataset.bj.bcebos.com/fashion_mnist/"
    TRAIN_IMAGE_URL = URL_PREFIX + "train-images-idx3-ubyte.gz"
    TRAIN_IMAGE_MD5 = "8d4fb7e6c68d591d4c3dfef9ec88bf0d"
    TRAIN_LABEL_URL = URL_PREFIX + "train-labels-idx1-ubyte.gz"
    TRAIN_LABEL_MD5 = "25c81989df183df01b3e8a0aad5dffbe"
    TEST_IMAGE_URL = URL_PREFIX + "t10k-images-idx3-ubyte.gz"
    TEST_IMAGE_MD5 = "bef4ecab320f06d8554ea6380940ec79"
    TEST_LABEL_URL = URL_PREFIX + "t10k-labels-idx1-ubyte.gz"
    TEST_LABEL_MD5 = "bb300cfdad3c16e7a12a480ee83cd310"


class Cifar10(_Pictures):
    """A colour picture of 32 x 32, and one of ten classes.

    Args:
        data_file: the archive, in its version for Python.
        mode: "train" or "test".
        transform: a function that each picture goes through.
        download: fetch a file that is not named, unless it is in ~/.cache/paddle/dataset.
        backend: "pil" for Pillow's images, or "cv2" for arrays of floats.
    """

    data_url, data_md5 = cifar.CIFAR10_URL, cifar.CIFAR10_MD5
    _parts = "data_batch", "test_batch"

    def __init__(
        self,
        data_file: str | None = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, transform, backend)
        self.data_file = located(data_file, self.data_url, self.data_md5, "cifar", download)
        samples = cifar.samples(self.data_file, self._parts[self._modes.index(self.mode)])
        self.data = [sample[1:] for sample in sorted(samples, key=lambda sample: sample[0])]

    def __getitem__(self, idx: int) -> tuple[Picture, Any]:
        pixels, label = self.data[idx]
        image = self._from_pixels(np.reshape(pixels, [3, 32, 32]).transpose(1, 2, 0))
        return self._finished(image, self.transform), np.array(label, "int64")

    def __len__(self) -> int:
        return len(self.data)


class Cifar100(Cifar10):
    """As `Cifar10`, with a hundred classes."""

    data_url, data_md5 = cifar.CIFAR100_URL, cifar.CIFAR100_MD5
    _parts = "train", "test"


class Flowers(_Pictures):
    """Oxford's 102 flowers: a photograph, and its class from 1 to 102 as int64 of [1].

    Args:
        data_file, label_file, setid_file: the archive, imagelabels.mat and setid.mat.
        mode: "train", "test" or "valid". As on Paddle, "train" is the archive's larger test part.
        transform: a function that each picture goes through.
        download: fetch a file that is not named, unless it is in ~/.cache/paddle/dataset.
        backend: "pil" for Pillow's images, or "cv2" for arrays of floats.
    """

    _modes = "train", "test", "valid"

    def __init__(
        self,
        data_file: str | None = None,
        label_file: str | None = None,
        setid_file: str | None = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, transform, backend)
        archive = located(data_file, flowers.DATA_URL, flowers.DATA_MD5, "flowers", download)
        labels = located(label_file, flowers.LABEL_URL, flowers.LABEL_MD5, "flowers", download)
        parts = located(setid_file, flowers.SETID_URL, flowers.SETID_MD5, "flowers", download)
        loadmat = try_import("scipy.io").loadmat
        part = getattr(flowers, f"{self.mode.upper()}_FLAG")
        self.labels, self.indexes = loadmat(labels)["labels"][0], loadmat(parts)[part][0]
        self._files = dict(members(archive, set(map(self._file_name, self.indexes)).__contains__))

    @staticmethod
    def _file_name(number: int) -> str:
        return f"jpg/image_{number:05}.jpg"

    def __getitem__(self, idx: int) -> tuple[Picture, Any]:
        number = self.indexes[idx]
        image = self._from_file(self._files[self._file_name(number)])
        return self._finished(image, self.transform), np.array([self.labels[number - 1]], "int64")

    def __len__(self) -> int:
        return len(self.indexes)


class VOC2012(_Pictures):
    """Pascal VOC's segmentation: a photograph, and a picture of its pixels' classes.

    Args:
        data_file: the archive.
        mode: as on Paddle, "train" is the list trainval, "test" is train, and "valid" is val.
        transform: a function that each picture goes through.
        download: fetch a file that is not named, unless it is in ~/.cache/paddle/dataset.
        backend: "pil" for Pillow's images, or "cv2" for arrays of floats.
    """

    _modes = "train", "test", "valid"
    _URL = "https://dataset.bj.bcebos.com/voc/VOCtrainval_11-May-2012.tar"

    def __init__(
        self,
        data_file: str | None = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, transform, backend)
        self.data_file = located(data_file, self._URL, voc2012.VOC_MD5, "voc2012", download)
        part = {"train": "trainval", "test": "train", "valid": "val"}[self.mode]
        names = member(self.data_file, voc2012.SET_FILE.format(part)).decode().split()
        self.data = [voc2012.DATA_FILE.format(name) for name in names]
        self.labels = [voc2012.LABEL_FILE.format(name) for name in names]
        self._files = dict(members(self.data_file, {*self.data, *self.labels}.__contains__))

    def __getitem__(self, idx: int) -> tuple[Picture, Picture]:
        image, classes = (
            self._from_file(self._files[names[idx]]) for names in (self.data, self.labels)
        )
        return self._finished(image, self.transform), self._finished(classes, None)

    def __len__(self) -> int:
        return len(self.data)
