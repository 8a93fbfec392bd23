"""Switching between static and imperative mode."""

import contextlib
from collections.abc import Iterator

from refluid.imperative.autocast import as_requested
from refluid.imperative.eager import EagerBuilder
from refluid.imperative.state import as_place, settings
from refluid.ir import BlockBuilder, Program, program_guard, switch_builder, unique_name
from refluid.layers.nn.noise import mode
from refluid.values import Place


def disable_static(place: Place | str | None = None) -> None:
    """From here on, layers compute at once."""
    if place is not None:
        settings.place = as_place(place)
    switch_builder(as_requested(EagerBuilder()))


def enable_static() -> None:
    """From here on, layers build a Program."""
    switch_builder(BlockBuilder())


@contextlib.contextmanager
def guard(place: Place | str | None = None) -> Iterator[None]:
    """Imperative mode inside the block, with automatic names that count from zero."""
    before = settings.place, mode.training
    settings.place, mode.training = as_place(place), True
    previous = switch_builder(as_requested(EagerBuilder()))
    try:
        with program_guard(Program(), Program()), unique_name.guard():
            yield
    finally:
        switch_builder(previous)
        settings.place, mode.training = before
