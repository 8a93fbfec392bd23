"""Weight decay: a term that is added to a parameter's gradient."""

from collections.abc import Iterable
from typing import Any

from refluid.build.training.support import Pair, current_block, training_only
from refluid.errors import ArgumentError
from refluid.ir import Block, Variable, VarType, emit, in_dygraph_mode
from refluid.ops.math import activation, reduce

_NAME = "regularization"


class WeightDecayRegularizer:
    """A subclass's `__call__` gives the gradient of its penalty."""

    def __call__(self, param: Variable, grad: Variable, block: Block) -> Variable:
        raise NotImplementedError


class _ScaledDecay(WeightDecayRegularizer):
    def __init__(self, regularization_coeff: float = 0.0, *, coeff: float = 0.0) -> None:
        self._regularization_coeff = coeff or regularization_coeff

    @property
    def _coeff(self) -> float:
        return self._regularization_coeff

    def _scaled(self, term: Variable) -> Variable:
        return emit(activation.scale, term, scale=self._regularization_coeff, name=_NAME)

    def __str__(self) -> str:
        kind = type(self).__name__.removesuffix("Regularizer")
        return f"{kind}, regularization_coeff={self._regularization_coeff:f}"


class L2DecayRegularizer(_ScaledDecay):
    """The penalty `coeff / 2 * sum(param ** 2)`."""

    def __call__(self, param: Variable, grad: Variable, block: Block) -> Variable:
        return self._scaled(param)


class L1DecayRegularizer(_ScaledDecay):
    """The penalty `coeff * sum(abs(param))`."""

    def __call__(self, param: Variable, grad: Variable, block: Block) -> Variable:
        return self._scaled(emit(activation.sign, param, name=_NAME))


def _decayed(param: Any, grad: Variable | None, default: Any) -> Variable | None:
    regularizer = getattr(param, "regularizer", None) or default
    if grad is None or regularizer is None:
        return grad
    if not callable(regularizer):
        raise ArgumentError(
            f"the regularizer of `{param.name}` is {regularizer!r}",
            fix="pass fluid.regularizer.L2Decay(coefficient) or L1Decay(coefficient)",
        )
    term = regularizer(param, grad, current_block())
    # As on Fluid, a fetched `w@GRAD` includes the decay, unless it is sparse.
    into = grad if not in_dygraph_mode() and grad.type != VarType.SELECTED_ROWS else None
    return emit(reduce.sum, [term, grad], name=_NAME, into=into)


def append_regularization_ops(
    parameters_and_grads: Iterable[Pair], regularization: Any = None
) -> list[Pair]:
    """Add each parameter's decay to its gradient. Its own regularizer wins over `regularization`."""
    with training_only():
        return [(p, _decayed(p, grad, regularization)) for p, grad in parameters_and_grads]


def l2_coefficients(pairs: Iterable[Pair], default: Any) -> dict[int, float]:
    """By their `id`, the parameters whose decay is plain L2, which an update rule can add by itself."""
    chosen = ((param, getattr(param, "regularizer", None) or default) for param, _ in pairs)
    plain = ((param, decay) for param, decay in chosen if type(decay) is L2DecayRegularizer)
    return {id(param): decay._regularization_coeff for param, decay in plain}
