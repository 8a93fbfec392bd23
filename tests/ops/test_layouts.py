"""PyTorch's kernels give the same whatever the memory order, and whichever inputs need a gradient."""

import itertools

import pytest
import torch

from refluid import settings
from refluid.ir import OPERATORS


def layouts(x):
    """Channels first and last, each also with odd strides for its axes of size 1; and with gaps."""
    for y in x, x.movedim(1, -1).contiguous().movedim(-1, 1):
        yield y
        for odd in (1, x.shape[1]) if 1 in x.shape else ():
            pairs = zip(y.shape, y.stride(), strict=True)
            yield y.as_strided(y.shape, [odd if size == 1 else stride for size, stride in pairs])
    yield torch.stack([x, x], -1)[..., 0]


def call(name, *inputs, **attrs):
    y = OPERATORS[name].kernel(*inputs, **attrs)
    return y[0] if isinstance(y, tuple) else y


def batch_norm(x, w, **attrs):
    return call("batch_norm", x, w, w, torch.zeros_like(w), torch.ones_like(w), **attrs)


def convolution(name, x, w):
    axes = x.ndim - 2
    return call(name % axes, x, w.outer(w).view(4, 4, *[1] * axes), strides=[2] * axes)


USES = {  # Each takes an image of four channels, and four weights.
    "batch_norm": batch_norm,
    "frozen batch_norm": lambda x, w: batch_norm(x, w, use_global_stats=True),
    "group_norm": lambda x, w: call("group_norm", x, w, w, groups=2),
    "instance_norm": lambda x, w: call("instance_norm", x, None, w),
    "prelu": lambda x, w: call("prelu", x, w, mode="channel"),
    "convolution": lambda x, w: convolution("conv%dd", x, w),
    "transposed convolution": lambda x, w: convolution("conv%dd_transpose", x, w),
    "pool": lambda x, w: w[0] * call(f"pool{x.ndim - 2}d", x, pooling_type="max", ksize=[1, 2, 2]),
    "resize": lambda x, w: w[0] * call("nearest_interp", x, scale=2.0, align_corners=False),
}


@pytest.mark.parametrize("name", USES)
@pytest.mark.parametrize("shape", [(1, 4, 3, 5), (2, 4, 1, 5), (1, 4, 2, 3, 2)])
def test_any_layout(name, shape):
    def results(x, w, dy, x_trains):
        x, w = x.detach().requires_grad_(x_trains), w.detach().requires_grad_()
        y = USES[name](x, w)
        return [y, *torch.autograd.grad(y, [w, x] if x_trains else [w], dy)]

    x, w = torch.randn(shape), torch.randn(4)
    with settings.plain():
        dy = torch.randn(USES[name](x, w).shape)
        expected = [t.float() for t in results(x.double(), w.double(), dy.double(), True)]
        for image, gradient, trains in itertools.product(layouts(x), layouts(dy), (True, False)):
            actual = results(image, w, gradient, trains)
            torch.testing.assert_close(actual, expected[: len(actual)], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("channels", "stride"), [(1, 2), (3, 2), (7, 3), (12, 2)])
def test_a_strided_pointwise_convolution_of_few_channels(channels, stride):
    """Given these as they are, oneDNN corrupts the heap on processors without AVX-512."""
    filter = torch.randn(48, channels, 1, 1, requires_grad=True)
    y = call("conv2d", torch.ones(2, channels, 64, 64), filter, strides=[stride] * 2)
    y.sum().backward()
    assert filter.grad.unique().tolist() == [2 * len(range(0, 64, stride)) ** 2]
