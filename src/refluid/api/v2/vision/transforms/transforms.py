"""Transforms of pictures, for data sets. The random ones draw from Python's `random`."""

import math
import random
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

from refluid.api.v2 import tensor
from refluid.api.v2.vision.transforms import functional as F
from refluid.api.v2.vision.transforms.functional import Picture
from refluid.build.support import repeated
from refluid.eager import Tensor
from refluid.errors import ArgumentError, ShapeError

__all__ = [
    "BaseTransform",
    "BrightnessTransform",
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "ContrastTransform",
    "Grayscale",
    "HueTransform",
    "Normalize",
    "Pad",
    "RandomCrop",
    "RandomErasing",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomVerticalFlip",
    "Resize",
    "SaturationTransform",
    "ToTensor",
    "Transpose",
]

Keys: TypeAlias = Sequence[str] | None
Size: TypeAlias = int | Sequence[int]
Amount: TypeAlias = float | Sequence[float]


class Compose:
    """Several transforms, one after the other."""

    def __init__(self, transforms: Sequence[Callable[[Any], Any]]) -> None:
        self.transforms = transforms

    def __call__(self, data: Any) -> Any:
        for index, transform in enumerate(self.transforms):
            try:
                data = transform(data)
            except Exception as error:
                name = getattr(transform, "__name__", type(transform).__name__)
                shape = f" of shape {list(data.shape)}" if hasattr(data, "shape") else ""
                given = "None" if data is None else f"a {type(data).__name__}{shape}"
                error.add_note(f"  in {name}, transform {index} of Compose, given {given}")
                raise
        return data


class BaseTransform:
    """`keys` says what each item of a tuple is: `_apply_image` takes the "image", and so on.

    Args:
        keys: what each item of a tuple is. Only an "image" is changed.
    """

    def __init__(self, keys: Keys = None) -> None:
        self.keys, self.params = keys or ("image",), None

    def _get_params(self, inputs: tuple[Any, ...]) -> Any:
        """What is drawn once for all the items, and kept in `params`."""

    def __call__(self, inputs: Any) -> Any:
        items = inputs if isinstance(inputs, tuple) else (inputs,)
        self.params = self._get_params(items)
        results = list(items)
        for index, key in enumerate(self.keys[: len(items)]):
            if apply := getattr(self, f"_apply_{key}", None):
                results[index] = apply(items[index])
        return results[0] if len(results) == 1 else tuple(results)

    def _apply_image(self, image: Picture) -> Picture:
        raise NotImplementedError(f"{type(self).__name__} has no `_apply_image` method")


class ToTensor(BaseTransform):
    """A picture as a tensor. Bytes become floats from 0 to 1.

    Args:
        data_format: "CHW" or "HWC".
        keys: what each item of a tuple is. Only an "image" is changed.
    """

    def __init__(self, data_format: str = "CHW", keys: Keys = None) -> None:
        super().__init__(keys)
        self.data_format = data_format

    def _apply_image(self, image: Picture) -> Picture:
        return F.to_tensor(image, self.data_format)


class Normalize(BaseTransform):
    """(picture - mean) / std, for each channel.

    Args:
        mean, std: one number, or one for each channel.
        data_format: "CHW" or "HWC".
        to_rgb: first reverse the last axis of an array.
        keys: what each item of a tuple is. Only an "image" is changed.
    """

    def __init__(
        self,
        mean: Amount = 0.0,
        std: Amount = 1.0,
        data_format: str = "CHW",
        to_rgb: bool = False,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.mean, self.std = (np.ravel(n).tolist() * (1 if np.ndim(n) else 3) for n in (mean, std))
        self.data_format, self.to_rgb = data_format, to_rgb

    def _apply_image(self, image: Picture) -> Picture:
        return F.normalize(image, self.mean, self.std, self.data_format, self.to_rgb)


class Transpose(BaseTransform):
    """A picture as an array or a tensor with its axes in `order`: by default from HWC to CHW.

    Args:
        keys: what each item of a tuple is. Only an "image" is changed.
    """

    def __init__(self, order: Sequence[int] = (2, 0, 1), keys: Keys = None) -> None:
        super().__init__(keys)
        self.order = order

    def _apply_image(self, image: Picture) -> Picture:
        if isinstance(image, Tensor):
            return tensor.transpose(image, self.order)
        return np.atleast_3d(np.asarray(image)).transpose(self.order)


class Resize(BaseTransform):
    """Resize to (height, width), or so that the shorter side is `size`.

    Args:
        interpolation: "nearest", "bilinear", "bicubic", or another filter of the picture's library.
        keys: what each item of a tuple is. Only an "image" is changed.
    """

    def __init__(self, size: Size, interpolation: str = "bilinear", keys: Keys = None) -> None:
        super().__init__(keys)
        self.size, self.interpolation = size, interpolation

    def _apply_image(self, image: Picture) -> Picture:
        return F.resize(image, self.size, self.interpolation)


class CenterCrop(BaseTransform):
    """The middle of a picture.

    Args:
        size: (height, width), or one number for both.
        keys: what each item of a tuple is. Only an "image" is changed.
    """

    def __init__(self, size: Size, keys: Keys = None) -> None:
        super().__init__(keys)
        self.size = size

    def _apply_image(self, image: Picture) -> Picture:
        return F.center_crop(image, self.size)


class Pad(BaseTransform):
    """Pad a picture's sides.

    Args:
        padding: one size, (sideways, up and down), or (left, top, right, bottom).
        fill: the constant.
        padding_mode: "constant", "edge", "reflect" or "symmetric".
        keys: what each item of a tuple is. Only an "image" is changed.
    """

    def __init__(
        self, padding: Size, fill: Amount = 0, padding_mode: str = "constant", keys: Keys = None
    ) -> None:
        super().__init__(keys)
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def _apply_image(self, image: Picture) -> Picture:
        return F.pad(image, self.padding, self.fill, self.padding_mode)


class Grayscale(BaseTransform):
    """0.299 · red + 0.587 · green + 0.114 · blue, in one channel or repeated in three.

    Args:
        keys: what each item of a tuple is. Only an "image" is changed.
    """

    def __init__(self, num_output_channels: int = 1, keys: Keys = None) -> None:
        super().__init__(keys)
        self.num_output_channels = num_output_channels

    def _apply_image(self, image: Picture) -> Picture:
        return F.to_grayscale(image, self.num_output_channels)


class RandomHorizontalFlip(BaseTransform):
    """Sometimes exchange left and right.

    Args:
        prob: how often it is flipped.
        keys: what each item of a tuple is. Only an "image" is changed.
    """

    _flip = staticmethod(F.hflip)

    def __init__(self, prob: float = 0.5, keys: Keys = None) -> None:
        super().__init__(keys)
        self.prob = prob

    def _apply_image(self, image: Picture) -> Picture:
        return self._flip(image) if random.random() < self.prob else image


class RandomVerticalFlip(RandomHorizontalFlip):
    """Sometimes exchange top and bottom.

    Args:
        prob: how often it is flipped.
        keys: what each item of a tuple is. Only an "image" is changed.
    """

    _flip = staticmethod(F.vflip)


class RandomCrop(BaseTransform):
    """A part of a picture, at a random place.

    Args:
        size: (height, width), or one number for both.
        padding: one size, (sideways, up and down), or (left, top, right, bottom).
        pad_if_needed: pad a picture that is too small, on both sides.
        fill: the constant.
        padding_mode: "constant", "edge", "reflect" or "symmetric".
        keys: what each item of a tuple is. Only an "image" is changed.
    """

    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill: Amount = 0,
        padding_mode: str = "constant",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.size, self.padding, self.pad_if_needed = (
            repeated(size, 2, "size"),
            padding,
            pad_if_needed,
        )
        self.fill, self.padding_mode = fill, padding_mode

    def _apply_image(self, image: Picture) -> Picture:
        if self.padding is not None:
            image = F.pad(image, self.padding, self.fill, self.padding_mode)
        spare = np.subtract(F.sides(image), self.size)
        if spare.min() < 0:
            if not self.pad_if_needed:
                raise ShapeError(
                    f"cannot crop {self.size} from a picture of {list(F.sides(image))}",
                    fix="resize it first, or pass pad_if_needed=True",
                )
            lacking = (-spare).clip(0)[::-1].tolist()
            image = F.pad(image, lacking, self.fill, self.padding_mode)
        top, left = (random.randint(0, room) for room in abs(spare).tolist())
        return F.crop(image, top, left, *self.size)


class RandomResizedCrop(Resize):
    """A random part of a picture, resized.

    Args:
        size: (height, width), or one number for both.
        scale: the range of the part's share of the area.
        ratio: the range of its width over its height.
        interpolation: "nearest", "bilinear", "bicubic", or another filter of the picture's library.
        keys: what each item of a tuple is. Only an "image" is changed.
    """

    def __init__(
        self,
        size: Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: str = "bilinear",
        keys: Keys = None,
    ) -> None:
        super().__init__(repeated(size, 2, "size"), interpolation, keys)
        self.scale, self.ratio = scale, ratio

    def _part(self, rows: int, columns: int) -> tuple[int, int, int, int]:
        for _ in range(10):
            area = rows * columns * random.uniform(*self.scale)
            ratio = math.exp(random.uniform(*map(math.log, self.ratio)))
            height, width = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < height <= rows and 0 < width <= columns:
                return (
                    random.randint(0, rows - height),
                    random.randint(0, columns - width),
                    height,
                    width,
                )
        height = min(rows, round(columns / min(self.ratio)))
        width = min(columns, round(rows * max(self.ratio)))
        return (rows - height) // 2, (columns - width) // 2, height, width

    def _apply_image(self, image: Picture) -> Picture:
        return super()._apply_image(F.crop(image, *self._part(*F.sides(image))))


class RandomRotation(BaseTransform):
    """`rotate` by an angle that is drawn from the range `degrees`, or from within ±`degrees`."""

    def __init__(
        self,
        degrees: Amount,
        interpolation: str = "nearest",
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Amount = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.degrees = _check_input(degrees, "degrees", 0, (-math.inf, math.inf), False) or (0, 0)
        self.interpolation, self.expand, self.center, self.fill = (
            interpolation,
            expand,
            center,
            fill,
        )

    def _apply_image(self, image: Picture) -> Picture:
        angle = random.uniform(*self.degrees)
        return F.rotate(image, angle, self.interpolation, self.expand, self.center, self.fill)


class RandomErasing(BaseTransform):
    """With the probability `prob`, overwrite a rectangle.

    Args:
        prob: how often a picture is changed.
        scale: the range of the rectangle's share of the area.
        ratio: the range of its height over its width.
        value: a number, one for each channel, or "random" for normal noise.
        inplace: change the picture itself.
    """

    def __init__(
        self,
        prob: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: Amount | str = 0,
        inplace: bool = False,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        if isinstance(value, str) and value != "random":
            raise ArgumentError(f"`value` must be numbers or 'random', but it is {value!r}")
        self.prob, self.scale, self.ratio, self.value, self.inplace = (
            prob,
            scale,
            ratio,
            value,
            inplace,
        )

    def _values(self, image: Picture, height: int, width: int) -> Any:
        if isinstance(image, Tensor):
            if self.value == "random":
                return tensor.randn([image.shape[-3], height, width], image.dtype)
            return tensor.to_tensor(np.reshape(self.value, [-1, 1, 1]), image.dtype)
        if self.value == "random":
            return np.random.normal(size=[height, width, *np.shape(image)[2:]]) * 255
        return self.value

    def _apply_image(self, image: Picture) -> Picture:
        rows, columns = F.sides(image)
        for _ in range(10 if random.random() < self.prob else 0):
            area = rows * columns * random.uniform(*self.scale)
            ratio = math.exp(random.uniform(*map(math.log, self.ratio)))
            height, width = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
            if height < rows and width < columns:
                top, left = random.randint(0, rows - height), random.randint(0, columns - width)
                values = self._values(image, height, width)
                return F.erase(image, top, left, height, width, values, self.inplace)
        return image


def _check_input(
    value: Amount,
    name: str,
    center: float = 1,
    bound: Sequence[float] = (0, math.inf),
    clip_first_on_zero: bool = True,
) -> Sequence[float] | None:
    """A range, from a range or a distance to `center`. None if it holds only `center`."""
    if not isinstance(value, Sequence):
        least = center - value
        value = [max(least, 0) if clip_first_on_zero else least, center + value]
    if len(value) != 2 or not bound[0] <= value[0] <= value[1] <= bound[1]:
        raise ArgumentError(
            f"{name} cannot be drawn from {value}",
            fix=f"pass a positive amount, or a range within {list(bound)}",
        )
    return None if value[0] == value[1] == center else value


class _Jitter(BaseTransform):
    """Adjusts by a factor that is drawn from a range, or from within `value` of no change."""

    _adjust: ClassVar[Callable[[Picture, float], Picture]]
    _neutral, _least, _most = 1.0, 0.0, math.inf

    def __init__(self, value: Amount, keys: Keys = None) -> None:
        super().__init__(keys)
        name, bound = f"the factor of {type(self).__name__}", (self._least, self._most)
        self.value = _check_input(value, name, self._neutral, bound, self._least == 0)

    def _apply_image(self, image: Picture) -> Picture:
        return type(self)._adjust(image, random.uniform(*self.value)) if self.value else image


class BrightnessTransform(_Jitter):
    """`adjust_brightness` by a factor from the range `value`, or from within `value` of 1.

    Args:
        keys: what each item of a tuple is. Only an "image" is changed.
    """

    _adjust = F.adjust_brightness


class ContrastTransform(_Jitter):
    """`adjust_contrast` by a factor from the range `value`, or from within `value` of 1.

    Args:
        keys: what each item of a tuple is. Only an "image" is changed.
    """

    _adjust = F.adjust_contrast


class SaturationTransform(_Jitter):
    """`adjust_saturation` by a factor from the range `value`, or from within `value` of 1.

    Args:
        keys: what each item of a tuple is. Only an "image" is changed.
    """

    _adjust = F.adjust_saturation


class HueTransform(_Jitter):
    """`adjust_hue` by a share from the range `value`, or from within `value` of 0.

    Args:
        keys: what each item of a tuple is. Only an "image" is changed.
    """

    _adjust = F.adjust_hue
    _neutral, _least, _most = 0.0, -0.5, 0.5


class ColorJitter(BaseTransform):
    """Random brightness, contrast, saturation and hue, in a random order."""

    def __init__(
        self,
        brightness: Amount | None = 0,
        contrast: Amount | None = 0,
        saturation: Amount | None = 0,
        hue: Amount | None = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.brightness, self.contrast, self.saturation, self.hue = (
            brightness,
            contrast,
            saturation,
            hue,
        )

    def _apply_image(self, image: Picture) -> Picture:
        kinds = BrightnessTransform, ContrastTransform, SaturationTransform, HueTransform
        amounts = self.brightness, self.contrast, self.saturation, self.hue
        steps = [kind(by) for kind, by in zip(kinds, amounts, strict=True) if by is not None]
        random.shuffle(steps)
        return Compose(steps)(image)
