"""`paddle.fluid.dygraph_grad_clip`: the clips that `minimize(grad_clip=)` took up to Fluid 1.7."""

from refluid.build.training import clipping
from refluid.ir import DTypeLike

__all__ = ["GradClipByGlobalNorm", "GradClipByNorm", "GradClipByValue"]

GradClipByNorm = clipping.GradientClipByNorm


class GradClipByValue(clipping.GradientClipByValue):
    def __init__(self, min_value: float | None, max_value: float | None = None) -> None:
        """One bound alone stands for the range from its negative to itself."""
        bound = abs(min_value or 0.0)
        super().__init__(*((bound, None) if max_value is None else (max_value, min_value)))


class GradClipByGlobalNorm(clipping.GradientClipByGlobalNorm):
    def __init__(self, max_global_norm: float, dtype: DTypeLike = "float32") -> None:
        super().__init__(max_global_norm)
