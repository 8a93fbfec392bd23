"""The schedules of `fluid.dygraph` that move on with each of the optimizer's steps."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from refluid.api.fluid.training.schedules import IMPERATIVE_SCHEDULES
from refluid.eager.creation import to_tensor
from refluid.errors import MissingValueError, listing, warn
from refluid.ir import DTypeLike, Variable

__all__ = [
    "CosineDecay",
    "ExponentialDecay",
    "InverseTimeDecay",
    "LearningRateDecay",
    "LinearLrWarmup",
    "NaturalExpDecay",
    "NoamDecay",
    "PiecewiseDecay",
    "PolynomialDecay",
]


class LearningRateDecay:
    """An optimizer calls it once in each step. A subclass's `step` gives the rate at `step_num`."""

    _saved: ClassVar[tuple[str, ...]] = ("step_num",)

    def __init__(self, begin: int = 0, step: int = 1, dtype: DTypeLike = "float32") -> None:
        self.step_num, self.step_size, self.dtype = begin, step, dtype

    def __call__(self) -> Any:
        rate = self.step()
        self.step_num += self.step_size
        return rate if isinstance(rate, Variable) else self.create_lr_var(rate)

    def step(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no `step` method")

    def current(self) -> float:
        """The rate that the next call will give."""
        return float(copy.deepcopy(self)())

    def create_lr_var(self, lr: Any) -> Any:
        return to_tensor([float(lr)], self.dtype)

    def state_dict(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in self._saved}

    def set_dict(self, state_dict: Mapping[str, Any]) -> None:
        if missing := [key for key in self._saved if key not in state_dict]:
            raise MissingValueError(
                f"the saved state of the schedule lacks {listing(missing)}",
                fix="resume with the same kind of schedule that was saved",
            )
        vars(self).update({key: state_dict[key] for key in self._saved})

    set_state_dict = set_dict


class _Formula(LearningRateDecay):
    def step(self) -> Any:
        return self.create_lr_var(self._rate(self.step_num))

    def _rate(self, step: int) -> float:
        raise NotImplementedError


class PiecewiseDecay(_Formula):
    """`values[i]` while the step is below `boundaries[i]`, and then the last value."""

    def __init__(
        self,
        boundaries: Sequence[float],
        values: Sequence[float],
        begin: int,
        step: int = 1,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__(begin, step, dtype)
        self.boundaries, self.values = boundaries, values

    def _rate(self, step: int) -> float:
        ahead = (index for index, boundary in enumerate(self.boundaries) if step < boundary)
        return self.values[next(ahead, -1)]


class _Periodic(_Formula):
    def __init__(
        self,
        learning_rate: float,
        decay_steps: int,
        decay_rate: float,
        staircase: bool = False,
        begin: int = 0,
        step: int = 1,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__(begin, step, dtype)
        self.learning_rate, self.decay_rate = learning_rate, decay_rate
        self.decay_steps, self.staircase = decay_steps, staircase

    def _periods(self, step: int) -> float:
        return step // self.decay_steps if self.staircase else step / self.decay_steps


class NaturalExpDecay(_Periodic):
    """rate * exp(-decay_rate * step / decay_steps)"""

    def _rate(self, step: int) -> float:
        return self.learning_rate * math.exp(-self.decay_rate * self._periods(step))


class ExponentialDecay(_Periodic):
    """rate * decay_rate ** (step / decay_steps)"""

    def _rate(self, step: int) -> float:
        return self.learning_rate * math.pow(self.decay_rate, self._periods(step))


class InverseTimeDecay(_Periodic):
    """rate / (1 + decay_rate * step / decay_steps)"""

    def _rate(self, step: int) -> float:
        return self.learning_rate / (1 + self.decay_rate * self._periods(step))


class PolynomialDecay(_Formula):
    """From the rate to its end along (1 - step / decay_steps) ** power; with `cycle`, again."""

    def __init__(
        self,
        learning_rate: float,
        decay_steps: int,
        end_learning_rate: float = 0.0001,
        power: float = 1.0,
        cycle: bool = False,
        begin: int = 0,
        step: int = 1,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__(begin, step, dtype)
        self.learning_rate, self.end_learning_rate = learning_rate, end_learning_rate
        self.decay_steps, self.power, self.cycle = decay_steps, power, cycle

    def _rate(self, step: int) -> float:
        span = self.decay_steps * (max(math.ceil(step / self.decay_steps), 1) if self.cycle else 1)
        left = math.pow(1 - min(step, span) / span, self.power)
        return (self.learning_rate - self.end_learning_rate) * left + self.end_learning_rate


class CosineDecay(_Formula):
    """rate * (cos(epoch * pi / epochs) + 1) / 2"""

    def __init__(
        self,
        learning_rate: float,
        step_each_epoch: int,
        epochs: int,
        begin: int = 0,
        step: int = 1,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__(begin, step, dtype)
        self.learning_rate, self.step_each_epoch, self.epochs = (
            learning_rate,
            step_each_epoch,
            epochs,
        )

    def _rate(self, step: int) -> float:
        epoch = step // self.step_each_epoch
        return self.learning_rate * (math.cos(epoch * math.pi / self.epochs) + 1) / 2


class NoamDecay(_Formula):
    """rate / sqrt(d_model) * min(step ** -0.5, step * warmup_steps ** -1.5)"""

    def __init__(
        self,
        d_model: float,
        warmup_steps: int,
        begin: int = 1,
        step: int = 1,
        dtype: DTypeLike = "float32",
        learning_rate: float = 1.0,
    ) -> None:
        super().__init__(begin, step, dtype)
        self.d_model, self.warmup_steps, self.learning_rate = d_model, warmup_steps, learning_rate

    def _rate(self, step: int) -> float:
        share = step and min(math.pow(step, -0.5), step * math.pow(self.warmup_steps, -1.5))
        return self.learning_rate * share / math.sqrt(self.d_model)


class LinearLrWarmup(_Formula):
    """Rises by `end_lr - start_lr` in `warmup_steps` steps, from 0 as on Fluid; then the rate."""

    def __init__(
        self,
        learning_rate: float | LearningRateDecay,
        warmup_steps: int,
        start_lr: float,
        end_lr: float,
        begin: int = 1,
        step: int = 1,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__(begin, step, dtype)
        if start_lr:
            warn("as on Fluid, an imperative warm-up starts from 0 and not from `start_lr`")
        self.learning_rate, self.warmup_steps = learning_rate, warmup_steps
        self.lr_ratio_before_warmup = (float(end_lr) - float(start_lr)) / (warmup_steps or 1)

    def _rate(self, step: int) -> float:
        later = self.learning_rate() if callable(self.learning_rate) else self.learning_rate
        return self.lr_ratio_before_warmup * step if step < self.warmup_steps else float(later)


IMPERATIVE_SCHEDULES.update(
    cosine_decay=CosineDecay,
    exponential_decay=ExponentialDecay,
    inverse_time_decay=InverseTimeDecay,
    linear_lr_warmup=LinearLrWarmup,
    natural_exp_decay=NaturalExpDecay,
    noam_decay=lambda d_model, warmup_steps, learning_rate=1.0: NoamDecay(
        d_model, warmup_steps, learning_rate=learning_rate
    ),
    piecewise_decay=lambda boundaries, values: PiecewiseDecay(boundaries, values, 0),
    polynomial_decay=PolynomialDecay,
)
