"""Which passes run, and in what order."""

from collections.abc import Collection

from refluid.ir import Program
from refluid.passes.dead_code import remove_dead_code
from refluid.passes.merge_updates import merge_updates
from refluid.passes.recompute import recompute_between_checkpoints


def optimize_for_run(program: Program, feeds: Collection[str], fetches: Collection[str]) -> None:
    """Rewrite the Executor's own copy of a program, which may train, to give the same results sooner."""
    remove_dead_code(program, fetches)
    merge_updates(program, fetches)
    recompute_between_checkpoints(program, fetches)
