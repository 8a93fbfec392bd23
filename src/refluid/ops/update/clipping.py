"""Clipping many gradients by their joint norm."""

from collections.abc import Sequence

import torch

from refluid.ir import Spec
from refluid.kernels.torch_internals import foreach_mul, foreach_norm
from refluid.ops.define import operator
from refluid.ops.update.batches import Gradient
from refluid.values import SelectedRows
from refluid.values.kinds import stored, with_stored


def _each_the_same(x: Sequence[Spec]) -> Sequence[Spec]:
    return x


@operator(outputs="*Out", shape_rule=_each_the_same, lod=None)
def clip_by_global_norm(x: Sequence[Gradient], *, max_norm: float) -> list[Gradient]:
    """Scale all by max_norm / max(max_norm, norm), where the norm is over all their elements."""
    x = [item.merged() if isinstance(item, SelectedRows) else item for item in x]
    values = [stored(item) for item in x]
    norm = torch.stack(foreach_norm(values)).norm()
    if norm.is_cpu and norm <= max_norm:  # Asking a GPU would stall it.
        return list(x)
    scaled = foreach_mul(values, max_norm / norm.clamp(min=max_norm))
    return [with_stored(item, new) for item, new in zip(x, scaled, strict=True)]
