"""`paddle.fluid.unique_name` and `paddle.utils.unique_name`."""

from refluid.ir import unique_name
from refluid.ir.unique_name import UniqueNameGenerator, generate, guard

__all__ = ["UniqueNameGenerator", "generate", "guard", "switch"]


def __getattr__(name: str) -> UniqueNameGenerator:
    """`generator` is whichever one counts now."""
    if name != "generator":
        raise AttributeError(f"refluid has no `paddle.fluid.unique_name.{name}`")
    return unique_name.generator


def switch(
    new_generator: UniqueNameGenerator | tuple[UniqueNameGenerator, None] | None = None,
    new_para_name_checker: None = None,
) -> tuple[UniqueNameGenerator, None]:
    """Count with another generator. Gives a pair to restore the old one with, whole or unpacked."""
    generator = new_generator[0] if isinstance(new_generator, tuple) else new_generator
    return unique_name.switch(generator), None
