"""Which passes run, and in what order."""

from collections.abc import Collection

from refluid.ir import Program
from refluid.passes.dead_code import remove_dead_code


def optimize_for_run(program: Program, feeds: Collection[str], fetches: Collection[str]) -> None:
    """Rewrite the Executor's own copy of a program, which may train, to give the same results sooner."""
    remove_dead_code(program, fetches)
