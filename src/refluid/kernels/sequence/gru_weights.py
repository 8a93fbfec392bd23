"""How Fluid stores a GRU's weight. The plain form reads it too, so this loads no compiler."""

from torch import Tensor


def matrices(weight: Tensor) -> tuple[Tensor, Tensor]:
    """It is declared as [n, 3n], but holds the gates' [n, 2n] and then the candidate's [n, n]."""
    size = len(weight)
    gates, candidate = weight.reshape(-1).split(2 * size * size)
    return gates.view(size, 2 * size), candidate.view(size, size)
