"""`paddle.callbacks`: what happens between the batches and the epochs of `Model.fit`."""

import math
import os
from typing import Any, TypeAlias

import numpy as np

from refluid.api.v2.optimizer import scheduler
from refluid.errors import ArgumentError, listing, warn

__all__ = ["Callback", "EarlyStopping", "LRScheduler", "ModelCheckpoint", "ProgBarLogger"]

Logs: TypeAlias = Any  # The loss and the metrics by name, with `step` and `batch_size`.


class Callback:
    """Override any of the hooks. `model` and `params` are set before the first is called."""

    model: Any = None
    params: dict[str, Any]

    def set_model(self, model: Any) -> None:
        self.model = model

    def set_params(self, params: dict[str, Any]) -> None:
        self.params = params

    def on_train_begin(self, logs: Logs = None) -> None: ...
    def on_train_end(self, logs: Logs = None) -> None: ...
    def on_eval_begin(self, logs: Logs = None) -> None: ...
    def on_eval_end(self, logs: Logs = None) -> None: ...
    def on_predict_begin(self, logs: Logs = None) -> None: ...
    def on_predict_end(self, logs: Logs = None) -> None: ...
    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None: ...
    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None: ...
    def on_train_batch_begin(self, step: int, logs: Logs = None) -> None: ...
    def on_train_batch_end(self, step: int, logs: Logs = None) -> None: ...
    def on_eval_batch_begin(self, step: int, logs: Logs = None) -> None: ...
    def on_eval_batch_end(self, step: int, logs: Logs = None) -> None: ...
    def on_predict_batch_begin(self, step: int, logs: Logs = None) -> None: ...
    def on_predict_batch_end(self, step: int, logs: Logs = None) -> None: ...


class ProgBarLogger(Callback):
    """Prints a line every `log_freq` steps, and one for each evaluation, unless `verbose` is 0."""

    def __init__(self, log_freq: int = 1, verbose: int = 2) -> None:
        self.log_freq, self.verbose = log_freq, verbose

    def _show(self, label: str, logs: Logs = None) -> None:
        shown = [
            f"{name}: " + " ".join(f"{value:.4f}" for value in np.ravel(logs[name]))
            for name in self.params["metrics"]
            if name in (logs or ())
        ]
        if self.verbose:
            print(" - ".join([label, *shown]))

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._show(f"Epoch {epoch + 1}/{self.params['epochs']}")

    def on_train_batch_end(self, step: int, logs: Logs = None) -> None:
        steps = self.params["steps"]
        if (step + 1) % self.log_freq == 0 or step + 1 == steps:
            self._show(f"step {step + 1}" + (f"/{steps}" if steps else ""), logs)

    def on_eval_end(self, logs: Logs = None) -> None:
        self._show("Eval", logs)


class ModelCheckpoint(Callback):
    """Saves as SAVE_DIR/EPOCH every `save_freq` epochs, and as SAVE_DIR/final at the end."""

    def __init__(self, save_freq: int = 1, save_dir: str | None = None) -> None:
        self.save_freq, self.save_dir = save_freq, save_dir

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if self.save_dir and epoch % self.save_freq == 0:
            self.model.save(os.path.join(self.save_dir, str(epoch)))

    def on_train_end(self, logs: Logs = None) -> None:
        if self.save_dir:
            self.model.save(os.path.join(self.save_dir, "final"))


class LRScheduler(Callback):
    """Steps the optimizer's scheduler after each batch, or after each epoch."""

    def __init__(self, by_step: bool = True, by_epoch: bool = False) -> None:
        if by_step and by_epoch:
            raise ArgumentError("`by_step` and `by_epoch` are both on", fix="pass by_step=False")
        self.by_step, self.by_epoch = by_step, by_epoch

    def _step_if(self, due: bool) -> None:
        rate = getattr(self.model._optimizer, "_learning_rate", None)
        if due and isinstance(rate, scheduler.LRScheduler):
            rate.step()

    def on_train_batch_end(self, step: int, logs: Logs = None) -> None:
        self._step_if(self.by_step)

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self._step_if(self.by_epoch)


class EarlyStopping(Callback):
    """Ends training when `patience` evaluations in a row have not improved `monitor`."""

    def __init__(
        self,
        monitor: str = "loss",
        mode: str = "auto",
        patience: int = 0,
        verbose: int = 1,
        min_delta: float = 0,
        baseline: float | None = None,
        save_best_model: bool = True,
    ) -> None:
        if mode not in ("auto", "min", "max"):
            raise ArgumentError(f"`mode` must be 'auto', 'min' or 'max', but it is {mode!r}")
        self.monitor, self.patience, self.verbose = monitor, patience, verbose
        self.min_delta, self.baseline = abs(min_delta), baseline
        self.save_best_model = save_best_model
        self._sign = 1 if mode == "max" or (mode == "auto" and "acc" in monitor) else -1
        self.on_train_begin()

    def on_train_begin(self, logs: Logs = None) -> None:
        self.wait_epoch = 0
        self.best_value = -self._sign * math.inf if self.baseline is None else self.baseline

    def on_eval_end(self, logs: Logs = None) -> None:
        if self.monitor not in logs:
            warn(f"EarlyStopping watches `{self.monitor}`, but the logs have only {listing(logs)}")
            return
        value = float(np.ravel(logs[self.monitor])[0])
        if self._sign * (value - self.best_value) > self.min_delta:
            self.best_value, self.wait_epoch = value, 0
            if self.save_best_model and self.params.get("save_dir"):
                self.model.save(os.path.join(self.params["save_dir"], "best_model"))
        else:
            self.wait_epoch += 1
        if self.wait_epoch >= self.patience:
            self.model.stop_training = True
            if self.verbose:
                print(f"Early stopping: the best {self.monitor} is {self.best_value:.4f}")
