"""What no recording can hold: random functions, those without a CPU kernel, and refusals."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from numpy.testing import assert_allclose
from paddle import nn

pytestmark = pytest.mark.usefixtures("imperative")


def tensor(values, dtype="float32"):
    return paddle.to_tensor(np.array(values, dtype), stop_gradient=dtype != "float32")


@pytest.mark.parametrize(("mode", "kept"), [("upscale_in_train", 4), ("downscale_in_infer", 1)])
@pytest.mark.parametrize("axis", [None, 0])
def test_dropout_keeps_its_share(mode, kept, axis):
    y = F.dropout(paddle.ones([4000, 2]), 0.75, axis, mode=mode).numpy()
    assert set(y.ravel()) == {0, kept}
    assert (y > 0).mean() == pytest.approx(0.25, abs=0.03)
    assert (y[:, 0] == y[:, 1]).all() == (axis == 0)


@pytest.mark.parametrize(
    ("layer", "shape", "axes"),
    [
        (lambda: nn.Dropout2D(), [9, 9, 2, 3], (2, 3)),
        (lambda: nn.Dropout3D(data_format="NDHWC"), [9, 2, 2, 2, 9], (1, 2, 3)),
    ],
)
def test_channel_dropout_drops_whole_channels(layer, shape, axes):
    means = layer()(paddle.ones(shape)).numpy().mean(axes)
    assert set(means.ravel()) == {0, 2}
    assert means.std(0).any()
    assert means.std(1).any()


def test_alpha_dropout_keeps_mean_and_variance():
    y = F.alpha_dropout(paddle.randn([200, 200]), 0.3).numpy()
    assert (y.mean(), y.var()) == pytest.approx((0, 1), abs=0.03)
    assert np.unique(y, return_counts=True)[1].max() / y.size == pytest.approx(0.3, abs=0.02)


def test_gumbel_softmax_samples_the_softmax_and_passes_the_relaxed_gradient():
    chances, gradients = [0.1, 0.2, 0.7], []
    for hard in (False, True):
        paddle.seed(1)
        x = tensor(np.log([chances] * 5000))
        y = F.gumbel_softmax(x, 0.5, hard)
        y[:, 0].sum().backward()
        gradients.append(x.gradient())
    assert set(y.numpy().ravel()) == {0, 1}
    assert_allclose(y.numpy().mean(0), chances, atol=0.02)
    assert_allclose(*gradients, atol=1e-6)


@pytest.mark.parametrize("name", ["elu_", "relu_", "softmax_", "tanh_"])
def test_in_place_activation_changes_its_input(name):
    x = tensor([-1, 0.5, 2])
    wanted = getattr(F, name[:-1])(x)
    y = x * 1.0
    assert getattr(F, name)(y) is y
    assert_allclose(y.numpy(), wanted.numpy())
    assert_allclose(*(paddle.grad(result[1], x)[0].numpy() for result in (y, wanted)))


def test_margin_cross_entropy_is_arcface():
    cosines, labels = np.array([[0.8, 0.1, -0.3], [0.2, 0.4, 0.5]]), [0, 1]
    scores = cosines.copy()
    scores[[0, 1], labels] = np.cos(1.1 * np.arccos(cosines[[0, 1], labels]) + 0.3) - 0.2
    wanted = np.exp(4 * scores) / np.exp(4 * scores).sum(1, keepdims=True)
    given = tensor(cosines), tensor(labels, "int64"), 1.1, 0.3, 0.2, 4.0
    loss, softmax = F.margin_cross_entropy(*given, return_softmax=True)
    assert_allclose(softmax.numpy(), wanted, 1e-5)
    assert_allclose(loss.numpy(), [-np.log(wanted[[0, 1], labels]).mean()], 1e-5)


def test_pos_weight_weighs_the_whole_loss_of_a_positive_label():
    logits, labels = np.array([[-2.0, 1.0], [-1.0, 3.0]]), np.array([[1, 0], [0, 1]])
    wanted = labels * [3, 5] * np.log1p(np.exp(-logits)) + (1 - labels) * np.log1p(np.exp(logits))
    loss = nn.BCEWithLogitsLoss(reduction="none", pos_weight=tensor([3, 5]))
    assert_allclose(loss(tensor(logits), tensor(labels)).numpy(), wanted, 1e-5)


def test_cross_entropy_leaves_the_default_ignore_index_out_of_the_mean():
    loss = F.cross_entropy(paddle.zeros([2, 4]), tensor([1, -100], "int64"))
    assert_allclose(loss.numpy(), [np.log(4)], 1e-6)


def test_an_inclusive_mean_counts_the_padding_but_not_the_overhang():
    y = F.avg_pool1d(paddle.ones([1, 1, 4]), 3, 2, 1, exclusive=False, ceil_mode=True)
    assert_allclose(y.numpy().ravel(), [2 / 3, 1, 1 / 2], 1e-6)


def test_area_resizing_takes_a_factor_and_channels_last():
    x = tensor(np.arange(8).reshape(1, 2, 4, 1))
    y = F.interpolate(x, scale_factor=0.5, mode="area", data_format="NHWC")
    assert y.numpy().tolist() == [[[[2.5], [4.5]]]]


def test_a_mask_honours_ceil_mode():
    x = paddle.to_tensor([[[1.0, 3, 2]]])
    y, mask = F.max_pool1d(x, 2, return_mask=True, ceil_mode=True)
    assert (y.tolist(), mask.tolist()) == ([[[3, 2]]], [[[1, 2]]])


def test_resize_linear_interpolates_between_the_ends():
    y = paddle.fluid.layers.resize_linear(tensor([[[0, 4, 2]]]), [5])
    assert y.numpy().tolist() == [[[0, 2, 4, 3, 2]]]
