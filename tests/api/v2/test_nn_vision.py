import colorsys

import numpy as np
import paddle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from paddle.vision import models, transforms
from PIL import Image

from refluid.errors import ArgumentError, ShapeError

PIXELS = np.random.RandomState(0).randint(0, 256, (6, 8, 3)).astype("uint8")


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("resnet18", 11_689_512),
        ("resnet34", 21_797_672),
        ("resnet50", 25_557_032),
        ("resnet101", 44_549_160),
        ("resnet152", 60_192_808),
    ],
)
def test_resnet_has_the_published_number_of_weights(name, size):
    parameters = getattr(models, name)().parameters()
    assert sum(np.prod(parameter.shape) for parameter in parameters if parameter.trainable) == size


@pytest.mark.parametrize(
    ("name", "args", "wanted"),
    [
        ("hflip", (), PIXELS[:, ::-1]),
        ("vflip", (), PIXELS[::-1]),
        ("crop", (1, 2, 3, 4), PIXELS[1:4, 2:6]),
        ("center_crop", (2,), PIXELS[2:4, 3:5]),
        ("pad", ((1, 2), 7), np.pad(PIXELS, [(2, 2), (1, 1), (0, 0)], constant_values=7)),
        ("resize", (12, "nearest"), PIXELS.repeat(2, 0).repeat(2, 1)),
        ("to_grayscale", (), (PIXELS * [0.299, 0.587, 0.114]).sum(-1)),
        ("adjust_brightness", (0.5,), PIXELS // 2),
        (
            "adjust_saturation",
            (0.0,),
            (PIXELS * [0.299, 0.587, 0.114]).sum(-1)[..., None].repeat(3, -1),
        ),
    ],
)
@pytest.mark.parametrize("kind", ["image", "array", "tensor"])
def test_every_kind_of_picture_gives_the_same_pixels(name, args, wanted, kind, imperative):
    if (name, kind) == ("resize", "array"):
        pytest.importorskip("cv2")
    make = {
        "image": Image.fromarray,
        "array": np.array,
        "tensor": lambda a: paddle.to_tensor(a.transpose(2, 0, 1)),
    }
    found = np.array(getattr(transforms, name)(make[kind](PIXELS), *args))
    found = found.transpose(1, 2, 0) if kind == "tensor" else found
    assert_allclose(found.squeeze(), wanted, atol=0.6)


def test_hue_and_contrast_of_an_array():
    turned = transforms.adjust_hue(np.full((1, 1, 3), [200, 0, 0], "uint8"), -0.25)
    assert colorsys.rgb_to_hsv(*turned[0, 0] / 255)[0] == pytest.approx(0.75, abs=0.01)
    assert transforms.adjust_contrast(np.array([[64, 74, 250]], "uint8"), 2).tolist() == [
        [54, 74, 255]
    ]


def test_a_pipeline_passes_the_label_through(imperative):
    pipeline = transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.5, [1, 2, 4])])
    image, label = pipeline((Image.fromarray(PIXELS), 7))
    assert label == 7
    wanted = (PIXELS / 255 - 0.5) / [1, 2, 4]
    assert_allclose(image.numpy().transpose(1, 2, 0), wanted, atol=1e-6)
    assert_allclose(
        transforms.normalize(transforms.to_tensor(PIXELS, "HWC"), [0.5], [1, 2, 4], "HWC").numpy(),
        wanted,
        atol=1e-6,
    )


def test_keys_send_each_item_to_its_method():
    class Shift(transforms.BaseTransform):
        def _get_params(self, inputs):
            return len(inputs)

        def _apply_boxes(self, boxes):
            return boxes + self.params

    assert Shift(("label", "boxes"))((0, 10, 20)) == (0, 13, 20)


def test_random_resized_crop_takes_the_asked_share_and_proportions():
    rows, columns = np.mgrid[:100, :100].astype("uint8")
    picture = Image.fromarray(np.dstack([rows, columns, rows]))
    crop = transforms.RandomResizedCrop(100, (0.18, 0.18), (2, 2), "nearest")
    crops = np.array([crop(picture) for _ in range(5)])
    assert_array_equal(np.ptp(crops, (1, 2))[:, :2] + 1, [[30, 60]] * 5)
    assert len(np.unique(crops[:, 0, 0], axis=0)) > 1
    too_wide = np.array(transforms.RandomResizedCrop(100, (1, 1), (4, 4), "nearest")(picture))
    assert np.ptp(too_wide, (0, 1))[:2].tolist() == [24, 99]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: transforms.RandomCrop(7)(PIXELS), ShapeError, "pad_if_needed"),
        (lambda: transforms.Resize(2)("cat.png"), ArgumentError, "given a str"),
        (lambda: transforms.HueTransform(0.7), ArgumentError, "within"),
        (lambda: transforms.adjust_brightness(PIXELS / 255, 2), ArgumentError, "before ToTensor"),
    ],
)
def test_a_mistake_is_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_resnet_without_its_head_gives_the_last_features():
    with paddle.fluid.dygraph.guard():
        net = models.ResNet(models.BasicBlock, 18, num_classes=0, with_pool=False)
        assert list(net(paddle.ones([2, 3, 64, 32])).shape) == [2, 512, 2, 1]
