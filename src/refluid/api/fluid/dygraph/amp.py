"""`paddle.fluid.dygraph.amp`."""

from refluid.eager.autocast import auto_cast as amp_guard
from refluid.eager.autocast import decorate as amp_decorate
from refluid.eager.scaler import GradScaler as AmpScaler

__all__ = ["AmpScaler", "amp_decorate", "amp_guard"]
