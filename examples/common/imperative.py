"""The training loop of the imperative examples."""

from argparse import Namespace
from collections.abc import Callable

import numpy as np
import paddle

from examples.common.loop import training_steps


def fit(
    flags: Namespace,
    name: str,
    model: paddle.nn.Layer,
    batch_loss: Callable[[np.random.Generator], paddle.Tensor],
    *,
    rate: float,
) -> None:
    """Train with Adam and a cosine schedule, with checkpoints. Leave the model in eval mode."""
    schedule = paddle.optimizer.lr.CosineAnnealingDecay(rate, flags.steps)
    clip = paddle.nn.ClipGradByGlobalNorm(1.0)
    optimizer = paddle.optimizer.Adam(schedule, parameters=model.parameters(), grad_clip=clip)

    def save(path: str) -> None:
        paddle.save(model.state_dict(), f"{path}.pdparams")
        paddle.save(optimizer.state_dict(), f"{path}.pdopt")

    def load(path: str) -> None:
        model.set_state_dict(paddle.load(f"{path}.pdparams"))
        optimizer.set_state_dict(paddle.load(f"{path}.pdopt"))
        schedule.step(schedule.last_epoch)  # --steps may have grown: find the rate afresh.

    model.train()
    for rng, show in training_steps(flags, name, save=save, load=load):
        loss = batch_loss(rng)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        schedule.step()
        show(loss=loss.item())
    model.eval()
