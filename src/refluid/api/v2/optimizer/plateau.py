"""The scheduler that follows a measure, where the others follow the epoch."""

from typing import Any

import numpy as np

from refluid.api.v2.optimizer.scheduler import LRScheduler, require


class ReduceOnPlateau(LRScheduler):
    """Multiplies the rate by `factor` when a measure has not improved for over `patience` epochs."""

    def __init__(
        self,
        learning_rate: float,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float = 0,
        epsilon: float = 1e-8,
        verbose: bool = False,
    ) -> None:
        self.mode, self.threshold_mode = mode.lower(), threshold_mode.lower()
        require(self.mode in ("min", "max"), "mode", mode, "'min' or 'max'")
        require(
            self.threshold_mode in ("rel", "abs"),
            "threshold_mode",
            threshold_mode,
            "'rel' or 'abs'",
        )
        require(factor < 1, "factor", factor, "below 1")
        self.factor, self.patience, self.threshold = factor, patience, threshold
        self.cooldown, self.min_lr, self.epsilon, self.verbose = cooldown, min_lr, epsilon, verbose
        self.base_lr = self.last_lr = float(learning_rate)
        self.last_epoch = self.cooldown_counter = self.num_bad_epochs = 0
        self.best: float | None = None

    def state_keys(self) -> None:
        self.keys = ["cooldown_counter", "best", "num_bad_epochs", "last_epoch", "last_lr"]

    def get_lr(self) -> float:
        return self.last_lr

    def _improves(self, measure: float) -> bool:
        if self.best is None:
            return True
        margin = self.threshold * (self.best if self.threshold_mode == "rel" else 1)
        return measure < self.best - margin if self.mode == "min" else measure > self.best + margin

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take this epoch's measure: a number, or a tensor or an array that holds one."""
        require(np.asarray(metrics).size == 1, "metrics", metrics, "a single number")
        measure = float(np.asarray(metrics).item())
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
        elif self._improves(measure):
            self.best, self.num_bad_epochs = measure, 0
        elif self.num_bad_epochs < self.patience:
            self.num_bad_epochs += 1
        else:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            lower = max(self.last_lr * self.factor, self.min_lr)
            if self.last_lr - lower > self.epsilon:
                self.last_lr = lower
                self._report()
