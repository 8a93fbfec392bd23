"""`paddle.fluid.dygraph.base`: entering imperative mode, and leaving it."""

from refluid.api.fluid.dygraph.tracer import program_desc_tracing_guard  # noqa: F401
from refluid.eager import grad, guard, no_grad, to_variable
from refluid.eager.autograd import BackwardStrategy
from refluid.eager.mode import disable_dygraph, enable_dygraph
from refluid.ir import in_dygraph_mode as enabled

__all__ = [
    "BackwardStrategy",
    "disable_dygraph",
    "disable_imperative",
    "enable_dygraph",
    "enable_imperative",
    "enabled",
    "grad",
    "guard",
    "no_grad",
    "to_variable",
]

enable_imperative = enable_dygraph
disable_imperative = disable_dygraph
