"""`decorate`: an optimizer whose program computes in bfloat16, with Fluid's loss scaling."""

import contextlib
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from refluid.build import math
from refluid.build.parameters import state
from refluid.build.training.backward import Named, require_loss
from refluid.build.training.optimizer import Optimizer, Parameters
from refluid.build.training.support import Pair, training_only
from refluid.build.training.wrappers import OptimizerWrapper
from refluid.errors import ArgumentError
from refluid.ir import Operator, OpRole, Program, Variable, emit_all, program_guard, unique_name
from refluid.ops import precision as ops
from refluid.passes.precision import POLICY

__all__ = [
    "AutoMixedPrecisionLists",
    "CustomOpLists",
    "OptimizerWithMixedPrecision",
    "OptimizerWithMixedPrecison",
    "decorate",
    "fp16_guard",
]


def fp16_guard() -> contextlib.AbstractContextManager[None]:
    """Marks what Paddle's pure float16 may lower. Here the operator lists alone decide that."""
    return contextlib.nullcontext()


class AutoMixedPrecisionLists:
    """Operator types to add to those in bfloat16, and types and variables to keep in float32."""

    def __init__(
        self,
        custom_white_list: Collection[str] | None = None,
        custom_black_list: Collection[str] | None = None,
        custom_black_varnames: Collection[str] | None = None,
    ) -> None:
        policy = ops.Policy.custom(custom_white_list, custom_black_list, custom_black_varnames)
        self.white_list, self.black_list = set(policy.white), set(policy.black)
        self.gray_list = set(ops.operators_in("any") - policy.white - policy.black)
        self.black_varnames = set(policy.black_names)

    def policy(self) -> ops.Policy:
        black = frozenset(self.black_list)
        return ops.Policy(frozenset(self.white_list) - black, black, frozenset(self.black_varnames))


CustomOpLists = AutoMixedPrecisionLists


class OptimizerWithMixedPrecision(OptimizerWrapper):
    """Differentiates the scaled loss, and gives the inner optimizer gradients that are not scaled."""

    def __init__(
        self,
        optimizer: Optimizer,
        lists: AutoMixedPrecisionLists,
        scaling: float,
        dynamics: dict[str, Any] | None,
    ) -> None:
        super().__init__(optimizer)
        if not scaling > 0:
            raise ArgumentError(f"init_loss_scaling must be above 0, but it is {scaling}")
        self._amp_lists, self._dynamics = lists, dynamics
        self._starts = {"loss_scaling": ("float32", scaling)}
        if dynamics:
            self._starts |= {"num_good_steps": ("int32", 0), "num_bad_steps": ("int32", 0)}
        self._names = [unique_name.generate(name) for name in self._starts]
        self._declare()
        self._scaled_loss: Variable | None = None

    def _declare(self) -> None:
        """Again in the loss's program, which need not be the one that `decorate` was called in."""
        pairs = zip(self._names, self._starts.values(), strict=True)
        self._loss_scaling, *self._counts = (state(name, [1], *start) for name, start in pairs)

    def get_loss_scaling(self) -> Variable:
        return self._loss_scaling

    def get_scaled_loss(self) -> Variable | None:
        return self._scaled_loss

    def amp_init(
        self,
        place: Any,
        scope: Any = None,
        test_program: Program | None = None,
        use_fp16_test: bool = False,
    ) -> None:
        """The parameters stay in float32, so there is nothing to cast."""
        if use_fp16_test and test_program is not None:
            POLICY.set(test_program, self._amp_lists.policy())
            test_program.touch()

    def backward(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: Parameters = None,
        no_grad_set: Iterable[Named] | None = None,
        callbacks: Sequence[Any] | None = None,
    ) -> list[Pair]:
        program = require_loss(loss).block.program
        POLICY.set(program, self._amp_lists.policy())
        with program_guard(program, startup_program):
            self._declare()
            self._scaled_loss = math.elementwise_mul(loss, self._loss_scaling)
            pairs = super().backward(
                self._scaled_loss, startup_program, parameter_list, no_grad_set, callbacks
            )
            if not pairs:
                return pairs
            params, grads = zip(*pairs, strict=True)
            with training_only(OpRole.Backward):
                *unscaled, self._overflowed = emit_all(
                    ops.check_finite_and_unscale, grads, self._loss_scaling
                )
        return list(zip(params, unscaled, strict=True))

    def apply_gradients(self, params_grads: Iterable[Pair]) -> list[Operator]:
        pairs = [(param, grad) for param, grad in params_grads if grad is not None]
        if self._dynamics and pairs:
            grads, kept = [grad for _, grad in pairs], [self._loss_scaling, *self._counts]
            into: dict[str, Any] = dict(
                zip(
                    ("Out", "LossScaling", "OutGoodSteps", "OutBadSteps"),
                    (grads, *kept),
                    strict=True,
                )
            )
            with training_only():
                emit_all(
                    ops.update_loss_scaling,
                    grads,
                    self._overflowed,
                    *kept,
                    into=into,
                    **self._dynamics,
                )
        return super().apply_gradients(pairs)


OptimizerWithMixedPrecison = OptimizerWithMixedPrecision  # Fluid's spelling until 1.6.


def decorate(
    optimizer: Optimizer,
    amp_lists: AutoMixedPrecisionLists | None = None,
    init_loss_scaling: float = 2**15,
    incr_every_n_steps: int = 1000,
    decr_every_n_nan_or_inf: int = 2,
    incr_ratio: float = 2.0,
    decr_ratio: float = 0.8,
    use_dynamic_loss_scaling: bool = True,
    use_pure_fp16: bool = False,
    use_fp16_guard: bool | None = None,
) -> OptimizerWithMixedPrecision:
    """Train in bfloat16, with float32 weights, which they stay with `use_pure_fp16` too.

    bfloat16 has the range of float32, so `init_loss_scaling=1` without dynamic scaling does as well.
    """
    # Fluid acts on the step after the count is reached.
    dynamics = {
        "incr_every_n_steps": incr_every_n_steps + 1,
        "decr_every_n_nan_or_inf": decr_every_n_nan_or_inf + 1,
        "incr_ratio": incr_ratio,
        "decr_ratio": decr_ratio,
    }
    lists = amp_lists or AutoMixedPrecisionLists()
    return OptimizerWithMixedPrecision(
        optimizer, lists, init_loss_scaling, dynamics if use_dynamic_loss_scaling else None
    )
