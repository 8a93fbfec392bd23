"""Keeping Fluid's numbering of variables, by which checkpoints find their values."""

from refluid.ir import unique_name


def unnamed() -> str:
    """The name that Fluid gives a variable for which a layer has none."""
    return unique_name.generate("_generated_var")


def skip_unnamed(count: int) -> None:
    """Fluid leaves the results of a few layers unnamed, which uses up numbers that `auc` needs."""
    for _ in range(count):
        unnamed()
