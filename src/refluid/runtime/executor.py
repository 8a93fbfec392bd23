"""Executor: runs Programs."""

from collections.abc import Mapping, Sequence
from typing import Any

from refluid.ir import Program, Variable, default_main_program
from refluid.runtime.feeds import as_fetched, read_feed
from refluid.runtime.plan import Plan
from refluid.values import CPUPlace, Place, Scope, global_scope


class Executor:
    """Runs Programs at one place. It holds no values, so threads can share it."""

    def __init__(self, place: Place | None = None) -> None:
        self.place = place or CPUPlace()

    def run(
        self,
        program: Program | None = None,
        feed: Mapping[str, Any] | None = None,
        fetch_list: Sequence[Variable | str] | None = None,
        feed_var_name: str = "feed",
        fetch_var_name: str = "fetch",
        scope: Scope | None = None,
        return_numpy: bool = True,
        use_program_cache: bool = False,
        return_merged: bool = True,
        use_prune: bool = False,
    ) -> list[Any]:
        """Run `program` once on `feed`, and give the values of `fetch_list`."""
        program = program or default_main_program()
        feeds = read_feed(program, feed or {}, self.place.device)
        fetches = tuple(item if isinstance(item, str) else item.name for item in fetch_list or ())
        key = (tuple(feeds), fetches)
        plan = program.plans.get(key) or program.plans.setdefault(
            key, Plan(program, feeds, fetches)
        )
        values = plan.execute(feeds, scope or global_scope(), self.place.device)
        return [as_fetched(value, return_numpy) for value in values]

    def close(self) -> None:
        """An Executor holds nothing that needs closing."""
