"""Before a run: every needed value has a source."""

from collections.abc import Collection, Mapping

from refluid.errors import FeedError, MissingValueError, RefluidError, listing
from refluid.ir import Operator, Program
from refluid.ir.dataflow import is_persistable
from refluid.values import Scope


def missing_sources(
    program: Program, needed: Mapping[str, Operator | None], feeds: Collection[str], scope: Scope
) -> RefluidError:
    missing = [name for name in needed if scope.read(name) is None]
    unfed = [name for name in missing if not is_persistable(program.global_block(), name)]
    if unfed:
        return FeedError(f"the feed lacks {listing(unfed)}", fix="add it to `feed`")
    return MissingValueError(
        f"{listing(missing)} never got a first value",
        fix="run the startup program first: exe.run(fluid.default_startup_program())",
    )
