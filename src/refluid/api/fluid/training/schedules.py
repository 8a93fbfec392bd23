"""Learning rates that change with the step, which a persistable counter keeps."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeAlias

from refluid.api.fluid import layers
from refluid.build.parameters import state
from refluid.build.training.support import require_static, training_only
from refluid.errors import ArgumentError
from refluid.ir import DTypeLike, OpRole, Variable, emit, in_dygraph_mode
from refluid.ops.update.schedule import piecewise

__all__ = [
    "cosine_decay",
    "exponential_decay",
    "inverse_time_decay",
    "linear_lr_warmup",
    "natural_exp_decay",
    "noam_decay",
    "piecewise_decay",
    "polynomial_decay",
]

P = ParamSpec("P")
Number: TypeAlias = float | Variable

# What each function here gives in imperative mode, by its name. That package supplies them.
IMPERATIVE_SCHEDULES: dict[str, Callable[..., Any]] = {}


def _schedule(build: Callable[P, Variable]) -> Callable[P, Variable]:
    @functools.wraps(build)
    def schedule(*args: P.args, **kwargs: P.kwargs) -> Any:
        if in_dygraph_mode() and build.__name__ in IMPERATIVE_SCHEDULES:
            return IMPERATIVE_SCHEDULES[build.__name__](*args, **kwargs)
        require_static(build.__name__)
        with training_only(OpRole.LRSched):
            return build(*args, **kwargs)

    return schedule


def _decay_step_counter(begin: int = 0) -> Variable:
    """The step as a float32, `begin` in the first run. A program's schedules share one counter."""
    counter = layers.autoincreased_step_counter("@LR_DECAY_COUNTER@", begin)
    counter.belong_to_optimizer = True
    return layers.cast(counter, "float32")


def _positive(steps: Number, argument: str) -> Number:
    if not isinstance(steps, Variable) and steps <= 0:
        raise ArgumentError(f"`{argument}` must be above 0, but it is {steps}")
    return steps


def _periods(steps: Number, whole: bool, argument: str = "decay_steps") -> Variable:
    periods = _decay_step_counter() / _positive(steps, argument)
    return layers.floor(periods) if whole else periods


def _variable(value: Number, dtype: DTypeLike = "float32") -> Variable:
    return value if isinstance(value, Variable) else layers.fill_constant([1], dtype, float(value))


def _choose(name: str, boundaries: Sequence[float], values: Sequence[Variable]) -> Variable:
    """Scripts read the rate from the scope by this name, and checkpoints hold it."""
    rate = state(name, [1], values[-1].dtype)
    return emit(piecewise, _decay_step_counter(), values, boundaries=boundaries, into=rate)


@_schedule
def noam_decay(d_model: Number, warmup_steps: Number, learning_rate: Number = 1.0) -> Variable:
    """rate / sqrt(d_model) * min(step ** -0.5, step * warmup_steps ** -1.5), from step 1."""
    step = _decay_step_counter(1)
    rising = step * _positive(warmup_steps, "warmup_steps") ** -1.5
    return layers.elementwise_min(step**-0.5, rising) * (learning_rate * d_model**-0.5)


@_schedule
def exponential_decay(
    learning_rate: Number, decay_steps: Number, decay_rate: Number, staircase: bool = False
) -> Variable:
    """rate * decay_rate ** (step / decay_steps); `staircase` rounds that quotient down."""
    return decay_rate ** _periods(decay_steps, staircase) * learning_rate


@_schedule
def natural_exp_decay(
    learning_rate: Number, decay_steps: Number, decay_rate: Number, staircase: bool = False
) -> Variable:
    """rate * exp(-decay_rate * step / decay_steps); `staircase` rounds that quotient down."""
    return layers.exp(_periods(decay_steps, staircase) * -decay_rate) * learning_rate


@_schedule
def inverse_time_decay(
    learning_rate: Number, decay_steps: Number, decay_rate: Number, staircase: bool = False
) -> Variable:
    """rate / (1 + decay_rate * step / decay_steps); `staircase` rounds that quotient down."""
    return learning_rate / (_periods(decay_steps, staircase) * decay_rate + 1)


@_schedule
def polynomial_decay(
    learning_rate: Number,
    decay_steps: int,
    end_learning_rate: float = 0.0001,
    power: float = 1.0,
    cycle: bool = False,
) -> Variable:
    """From the rate to its end along (1 - step / decay_steps) ** power.

    Afterwards it stays there, or with `cycle` takes the next multiple of `decay_steps` as its span.
    """
    step, span = _decay_step_counter(), _variable(_positive(decay_steps, "decay_steps"))
    if cycle:
        span = span * layers.elementwise_max(layers.ceil(step / decay_steps), _variable(1))
    # A true division: times 1 / span, the last step could leave a little below zero.
    left = 1 - layers.elementwise_min(step, span) / span
    return left**power * (learning_rate - end_learning_rate) + end_learning_rate


@_schedule
def piecewise_decay(boundaries: Sequence[float], values: Sequence[float]) -> Variable:
    """`values[i]` while the step is below `boundaries[i]`, and then the last value."""
    if len(values) != len(boundaries) + 1:
        raise ArgumentError(
            f"piecewise_decay has {len(boundaries)} boundaries, but {len(values)} values",
            fix="pass one value more than there are boundaries",
        )
    return _choose("learning_rate", [*map(float, boundaries)], [*map(_variable, values)])


@_schedule
def cosine_decay(learning_rate: Number, step_each_epoch: Number, epochs: Number) -> Variable:
    """rate * (cos(epoch * pi / epochs) + 1) / 2"""
    epoch = _periods(step_each_epoch, True, "step_each_epoch")
    return (layers.cos(epoch * math.pi / _positive(epochs, "epochs")) + 1) * (learning_rate * 0.5)


@_schedule
def linear_lr_warmup(
    learning_rate: Number, warmup_steps: int, start_lr: float, end_lr: float
) -> Variable:
    """A line from `start_lr` towards `end_lr` for `warmup_steps` steps, then `learning_rate`."""
    slope = (float(end_lr) - float(start_lr)) / (warmup_steps or 1)
    rising = _decay_step_counter() * slope + start_lr
    return _choose("learning_rate_warmup", [warmup_steps], [rising, _variable(learning_rate)])
