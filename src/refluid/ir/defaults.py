"""The two programs that layers build into unless told otherwise. As on Fluid, threads share them."""

import contextlib
from collections.abc import Iterator

from refluid.errors import ArgumentError
from refluid.ir.program import Program

_main, _startup = Program(), Program()


def default_main_program() -> Program:
    """The program that layers append their operators to."""
    return _main


def default_startup_program() -> Program:
    """The program that gives parameters their first values."""
    return _startup


def switch_main_program(program: Program) -> Program:
    """Make this the default main program, and give back the old one."""
    global _main
    previous, _main = _main, program
    return previous


def switch_startup_program(program: Program) -> Program:
    """Make this the default startup program, and give back the old one."""
    global _startup
    previous, _startup = _startup, program
    return previous


@contextlib.contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    """Build into these programs inside the block."""
    startup_program = _startup if startup_program is None else startup_program
    for given in (main_program, startup_program):
        if not isinstance(given, Program):
            raise ArgumentError(f"program_guard needs a Program, not a {type(given).__name__}")
    previous = switch_main_program(main_program), switch_startup_program(startup_program)
    try:
        yield
    finally:
        switch_main_program(previous[0])
        switch_startup_program(previous[1])
