"""Two workers with unequal shares of a batch compare SyncBatchNorm with the whole batch's norm."""

import numpy as np
import paddle
import paddle.distributed as dist
from paddle import nn


def step(layer, images, weights):
    x = paddle.to_tensor(images, stop_gradient=False)
    y = layer(x)
    (y * paddle.to_tensor(weights)).sum().backward()
    return y.numpy(), x.gradient()


def work():
    dist.init_parallel_env()
    share = slice(0, 1) if dist.get_rank() else slice(1, None)
    images, weights = np.random.RandomState(0).randn(2, 4, 3, 2, 2).astype("float32") + 5
    whole = nn.BatchNorm2D(3)
    parts = nn.SyncBatchNorm.convert_sync_batchnorm(nn.Sequential(nn.BatchNorm2D(3)))
    found, wanted = step(parts, images[share], weights[share]), step(whole, images, weights)
    for part, joined in zip(found, wanted, strict=True):
        np.testing.assert_allclose(part, joined[share], atol=1e-4)
    np.testing.assert_allclose(parts[0]._variance.numpy(), whole._variance.numpy(), 1e-4)
    return "checked"


if __name__ == "__main__":
    assert [queue.get() for queue in dist.spawn(work, nprocs=2).return_queues] == ["checked"] * 2
