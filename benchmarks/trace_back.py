"""What it costs imperative mode to remember where each size came from.

    refluid run --api 2 benchmarks/trace_back.py

Small networks take their steps with and without the record, in turns, on one thread. Only the
process's own CPU time counts, and the figure is the median over the turns.
"""

import statistics
import time
from collections.abc import Callable
from unittest import mock

import paddle
import torch
from paddle import nn

TURNS, STEPS = 300, 5


class Recurrence(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.gates, self.head = nn.Linear(64 + 8, 2 * 64), nn.Linear(64, 4)

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        hidden = paddle.zeros([len(x), 64])
        for _ in range(8):
            update, new = paddle.split(self.gates(paddle.concat([x, hidden], 1)), 2, 1)
            hidden = hidden + update.sigmoid() * (new.tanh() - hidden)
        return self.head(hidden)


def policy() -> nn.Layer:
    return nn.Sequential(
        nn.Linear(8, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 4)
    )


def training_step(model: nn.Layer) -> Callable[[], None]:
    optimizer = paddle.optimizer.Adam(1e-4, parameters=model.parameters())
    x, labels = paddle.rand([32, 8]), paddle.randint(0, 4, [32, 1])

    def step() -> None:
        nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()
        optimizer.clear_grad()

    return step


def seconds(step: Callable[[], None]) -> float:
    start = time.process_time()
    for _ in range(STEPS):
        step()
    return (time.process_time() - start) / STEPS


def main() -> None:
    torch.set_num_threads(1)
    for name, model in (("policy", policy()), ("recurrence", Recurrence())):
        step, turns = training_step(model), []
        for _ in range(TURNS):
            traced = seconds(step)
            with mock.patch("refluid.eager.results.trace_sizes", lambda op, inputs, results: None):
                turns.append((traced, seconds(step)))
        cost = statistics.median(traced / bare - 1 for traced, bare in turns)
        bare = statistics.median(bare for _, bare in turns)
        print(f"{name}: {bare * 1e3:.2f} ms a step, and tracing back adds {cost:.1%}")


if __name__ == "__main__":
    main()
