"""`paddle.nn.clip`."""

from refluid.build.training.clipping import GradientClipByGlobalNorm as ClipGradByGlobalNorm
from refluid.build.training.clipping import GradientClipByNorm as ClipGradByNorm
from refluid.build.training.clipping import GradientClipByValue as ClipGradByValue

__all__ = ["ClipGradByGlobalNorm", "ClipGradByNorm", "ClipGradByValue"]
