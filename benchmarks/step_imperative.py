"""A training step of ResNet50 in Paddle 2's imperative mode, on whatever `import paddle` gives."""

import itertools

import numpy as np
import paddle
import timing
from paddle import nn


def conv_bn(before, after, size, stride=1):
    return [
        nn.Conv2D(before, after, size, stride, size // 2, bias_attr=False),
        nn.BatchNorm2D(after),
    ]


class Bottleneck(nn.Layer):
    def __init__(self, before, width, stride):
        super().__init__()
        self.branch = nn.Sequential(
            *conv_bn(before, width, 1),
            nn.ReLU(),
            *conv_bn(width, width, 3, stride),
            nn.ReLU(),
            *conv_bn(width, 4 * width, 1),
        )
        self.shortcut = nn.Sequential(
            *conv_bn(before, 4 * width, 1, stride) if before != 4 * width else []
        )

    def forward(self, x):
        return nn.functional.relu(self.branch(x) + self.shortcut(x))


def resnet50():
    parts, before = [*conv_bn(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2D(3, 2, 1)], 64
    for stage, depth in enumerate([3, 4, 6, 3]):
        for block in range(depth):
            parts.append(Bottleneck(before, 64 << stage, 2 if stage and not block else 1))
            before = 256 << stage
    return nn.Sequential(*parts, nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(before, 1000))


def step(batch):
    loss = nn.functional.cross_entropy(
        model(paddle.to_tensor(batch[0])), paddle.to_tensor(batch[1])
    )
    loss.backward()
    optimizer.step()
    optimizer.clear_grad()
    return loss.numpy()


model, rng = resnet50(), np.random.RandomState(0)
for weight in model.parameters():
    if len(weight.shape) > 1:
        fan_in = np.prod(weight.shape[1:]) if len(weight.shape) == 4 else weight.shape[0]
        weight.set_value((rng.randn(*weight.shape) / np.sqrt(fan_in)).astype("float32"))
optimizer = paddle.optimizer.Momentum(1e-4, 0.9, model.parameters(), weight_decay=1e-4)
batches = (
    (rng.rand(4, 3, 224, 224).astype("float32"), rng.randint(0, 1000, (4, 1)).astype("int64"))
    for _ in itertools.count()
)
timing.take_turns(step, batches)
