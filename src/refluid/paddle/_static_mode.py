"""`paddle.enable_static`."""

from refluid import eager as imperative
from refluid.build.math.lining_up import dialect


def enable_static() -> None:
    """From here on, layers build a Program, and operators broadcast as on Paddle 2."""
    dialect.called_enable_static = True
    imperative.enable_static()
