"""Losses as layers."""

from typing import Any

from refluid.api.fluid import layers
from refluid.build.losses import beside
from refluid.eager.layer import Layer
from refluid.errors import ArgumentError
from refluid.ir import Variable, emit
from refluid.ops.loss import classification

__all__ = ["BCELoss", "L1Loss", "MSELoss", "NLLLoss"]


class _Loss(Layer):
    def __init__(self, reduction: str = "mean") -> None:
        super().__init__()
        if reduction not in ("mean", "sum", "none"):
            raise ArgumentError(
                f"`reduction` cannot be {reduction!r}", fix="pass 'mean', 'sum' or 'none'"
            )
        self.reduction = reduction

    def _reduced(self, losses: Variable) -> Any:
        if self.reduction == "none":
            return losses
        return layers.reduce_mean(losses) if self.reduction == "mean" else layers.reduce_sum(losses)


class MSELoss(_Loss):
    """(input - label) ** 2"""

    def forward(self, input: Variable, label: Variable) -> Any:
        return self._reduced(layers.square(layers.elementwise_sub(input, beside(label, input))))


class L1Loss(_Loss):
    """abs(input - label)"""

    def forward(self, input: Variable, label: Variable) -> Any:
        return self._reduced(layers.abs(layers.elementwise_sub(input, beside(label, input))))


class BCELoss(_Loss):
    """The cross entropy of probabilities and labels from 0 to 1."""

    def __init__(self, weight: Variable | None = None, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.weight = weight

    def forward(self, input: Variable, label: Variable) -> Any:
        losses = emit(classification.bce_loss, input, label)
        return self._reduced(
            losses if self.weight is None else losses * beside(self.weight, losses)
        )


class NLLLoss(_Loss):
    """Minus the log-probability of each label. The classes are on axis 1."""

    def __init__(
        self, weight: Variable | None = None, reduction: str = "mean", ignore_index: int = -100
    ) -> None:
        super().__init__(reduction)
        self.weight, self.ignore_index = weight, ignore_index

    def forward(self, input: Variable, label: Variable) -> Variable:
        options: Any = {"ignore_index": self.ignore_index, "reduction": self.reduction}
        return emit(classification.nll_loss, input, label, self.weight, **options)
