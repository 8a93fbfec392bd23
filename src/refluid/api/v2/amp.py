"""`paddle.amp`."""

from refluid.eager.autocast import auto_cast, decorate
from refluid.eager.scaler import GradScaler

__all__ = ["GradScaler", "auto_cast", "decorate"]
