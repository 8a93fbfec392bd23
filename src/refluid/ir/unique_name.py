"""Fluid's automatic names: `fc_0`, `fc_1`, and so on, counted by key."""

import collections
import contextlib
from collections.abc import Iterator


class UniqueNameGenerator:
    """Gives `key_0`, `key_1` and so on for each key, after a prefix."""

    def __init__(self, prefix: str | None = None) -> None:
        self.ids: collections.Counter[str] = collections.Counter()
        self.prefix = prefix or ""

    def __call__(self, key: str) -> str:
        self.ids[key] += 1
        return f"{self.prefix}{key}_{self.ids[key] - 1}"


generator = UniqueNameGenerator()


def generate(key: str) -> str:
    """The next unused name of the form `key_N`."""
    return generator(key)


def switch(new_generator: UniqueNameGenerator | None = None) -> UniqueNameGenerator:
    """Count with another generator, a fresh one by default, and give back the old one."""
    global generator
    previous, generator = generator, new_generator or UniqueNameGenerator()
    return previous


@contextlib.contextmanager
def guard(new_generator: UniqueNameGenerator | str | bytes | None = None) -> Iterator[None]:
    """Count from zero inside the block. A string is put in front of each name."""
    if isinstance(new_generator, bytes):
        new_generator = new_generator.decode()
    if isinstance(new_generator, str):
        new_generator = UniqueNameGenerator(new_generator)
    previous = switch(new_generator)
    try:
        yield
    finally:
        switch(previous)
