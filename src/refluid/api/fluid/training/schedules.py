"""Learning rates that change with the step, which a persistable counter keeps."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeAlias

from refluid.api.fluid import layers
from refluid.api.fluid.training import decays
from refluid.build.parameters import state
from refluid.build.training import formulas
from refluid.build.training.formulas import as_variable
from refluid.build.training.support import training_only
from refluid.errors import ArgumentError
from refluid.ir import OpRole, Variable, emit, in_dygraph_mode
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


def _schedule(
    imperative: Callable[..., object],
) -> Callable[[Callable[P, Variable]], Callable[P, Variable]]:
    """In imperative mode the function gives what `imperative` makes of the same arguments."""

    def decorate(build: Callable[P, Variable]) -> Callable[P, Variable]:
        @functools.wraps(build)
        def schedule(*args: P.args, **kwargs: P.kwargs) -> Any:
            if in_dygraph_mode():
                return imperative(*args, **kwargs)
            with training_only(OpRole.LRSched):
                return build(*args, **kwargs)

        return schedule

    return decorate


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
    return formulas.periods(_decay_step_counter(), _positive(steps, argument), whole)


def _choose(name: str, boundaries: Sequence[float], values: Sequence[Variable]) -> Variable:
    """Scripts read the rate from the scope by this name, and checkpoints hold it."""
    rate = state(name, [1], values[-1].dtype)
    return emit(piecewise, _decay_step_counter(), values, boundaries=boundaries, into=rate)


@_schedule(
    lambda d_model, warmup_steps, learning_rate=1.0: decays.NoamDecay(
        d_model, warmup_steps, learning_rate=learning_rate
    )
)
def noam_decay(d_model: Number, warmup_steps: Number, learning_rate: Number = 1.0) -> Variable:
    """rate / sqrt(d_model) * min(step ** -0.5, step * warmup_steps ** -1.5), from step 1."""
    warmup_steps = _positive(warmup_steps, "warmup_steps")
    return formulas.noam(learning_rate, _decay_step_counter(1), d_model, warmup_steps)


@_schedule(decays.ExponentialDecay)
def exponential_decay(
    learning_rate: Number, decay_steps: Number, decay_rate: Number, staircase: bool = False
) -> Variable:
    """rate * decay_rate ** (step / decay_steps); `staircase` rounds that quotient down.

    Args:
        learning_rate: the rate at the start.
        decay_steps: the steps over which the rate falls by `decay_rate`.
        staircase: round step / decay_steps down.
    """
    return formulas.exponential(learning_rate, decay_rate, _periods(decay_steps, staircase))


@_schedule(decays.NaturalExpDecay)
def natural_exp_decay(
    learning_rate: Number, decay_steps: Number, decay_rate: Number, staircase: bool = False
) -> Variable:
    """rate * exp(-decay_rate * step / decay_steps); `staircase` rounds that quotient down.

    Args:
        learning_rate: the rate at the start.
        decay_steps: the steps over which the rate falls by `decay_rate`.
        staircase: round step / decay_steps down.
    """
    return formulas.natural_exp(learning_rate, decay_rate, _periods(decay_steps, staircase))


@_schedule(decays.InverseTimeDecay)
def inverse_time_decay(
    learning_rate: Number, decay_steps: Number, decay_rate: Number, staircase: bool = False
) -> Variable:
    """rate / (1 + decay_rate * step / decay_steps); `staircase` rounds that quotient down.

    Args:
        learning_rate: the rate at the start.
        decay_steps: the steps over which the rate falls by `decay_rate`.
        staircase: round step / decay_steps down.
    """
    return formulas.inverse_time(learning_rate, decay_rate, _periods(decay_steps, staircase))


@_schedule(decays.PolynomialDecay)
def polynomial_decay(
    learning_rate: Number,
    decay_steps: int,
    end_learning_rate: float = 0.0001,
    power: float = 1.0,
    cycle: bool = False,
) -> Variable:
    """end + (learning_rate - end) · (1 - step / decay_steps) ** power, and then the end.

    Args:
        learning_rate: the rate at the start.
        end_learning_rate: the end.
        cycle: past `decay_steps`, take its next multiple in its place.
    """
    step = _decay_step_counter()
    return formulas.polynomial(learning_rate, step, decay_steps, end_learning_rate, power, cycle)


@_schedule(functools.partial(decays.PiecewiseDecay, begin=0))
def piecewise_decay(boundaries: Sequence[float], values: Sequence[float]) -> Variable:
    """`values[i]` while the step is below `boundaries[i]`, and then the last value.

    Args:
        boundaries: steps, in order.
        values: one more rate than there are boundaries.
    """
    if len(values) != len(boundaries) + 1:
        raise ArgumentError(
            f"piecewise_decay has {len(boundaries)} boundaries, but {len(values)} values",
            fix="pass one value more than there are boundaries",
        )
    return _choose("learning_rate", [*map(float, boundaries)], [*map(as_variable, values)])


@_schedule(decays.CosineDecay)
def cosine_decay(learning_rate: Number, step_each_epoch: Number, epochs: Number) -> Variable:
    """learning_rate · (cos(π · epoch / epochs) + 1) / 2, where an epoch is `step_each_epoch` steps.

    Args:
        learning_rate: the rate at the start.
    """
    epoch = _periods(step_each_epoch, True, "step_each_epoch")
    return formulas.cosine(learning_rate, epoch, _positive(epochs, "epochs"))


@_schedule(decays.LinearLrWarmup)
def linear_lr_warmup(
    learning_rate: Number, warmup_steps: int, start_lr: float, end_lr: float
) -> Variable:
    """start_lr + (end_lr - start_lr) · step / warmup_steps, and then `learning_rate`.

    Args:
        learning_rate: a number, or what another schedule gives.
    """
    rising = formulas.warmup(_decay_step_counter(), warmup_steps, start_lr, end_lr)
    return _choose("learning_rate_warmup", [warmup_steps], [rising, as_variable(learning_rate)])
