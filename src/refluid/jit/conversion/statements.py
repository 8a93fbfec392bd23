"""What converted code calls for `if`, `while`, `for`, `break`, `continue` and `return`."""

import contextlib
from collections.abc import Callable, Collection, Iterator
from typing import Any, TypeAlias

from refluid.jit.conversion.blocks import choose, repeat
from refluid.jit.conversion.expressions import both, negation, truth
from refluid.jit.conversion.sequences import as_sequence, is_open
from refluid.jit.forms import DEAD
from refluid.jit.state import Followed
from refluid.jit.symbols import Count, Items, Truth, refusal

Body: TypeAlias = Callable[[], object]

_MOST_UNROLLED = 1000  # Turns of a loop over Python's values that each depend on a tensor.
_SHORT_RANGE = 4  # A loop of the Program is not worth it for so few turns.


class Frame(Followed):
    """One call of a converted function.

    A jump sets flags, and what follows it runs only if they are clear. A branch on a tensor makes
    them variables of the Program, as it does any other number that differs between its sides.
    """

    def __init__(self, variables: Callable[[], object]) -> None:
        """`variables` closes over the local variables that nothing reads after a `return`."""
        self._cells = frozenset(map(id, variables.__closure__ or ()))
        self._loops = 0
        self._skips: Truth = False  # The rest of the turn, or of the function.
        self._breaks: Truth = False
        self._returns: Truth = False
        self.result: Any = DEAD

    def continue_(self) -> None:
        self._skips = True

    def break_(self) -> None:
        self._skips = self._breaks = True

    def return_(self, value: Any = None) -> Any:
        self._skips = self._breaks = self._returns = True
        self.result = value
        return value

    def _dead(self) -> Collection[int]:
        return self._cells if self._returns is True else ()

    def _run(self, body: Body | None) -> None:
        if body is not None:
            body()

    def _choose(self, condition: Truth, then: Body, otherwise: Body | None) -> None:
        if not isinstance(condition, bool):
            choose(condition, lambda: self._run(then), lambda: self._run(otherwise), self._dead)
        elif (chosen := then if condition else otherwise) is not None:
            chosen()

    def if_(self, test: Any, then: Body, otherwise: Body | None = None) -> None:
        self._choose(truth(test), then, otherwise)

    def unless_jumped(self, rest: Body) -> None:
        """What follows a statement that has a jump in it."""

        def go_on() -> None:
            self._skips = self._breaks = self._returns = False
            rest()

        def skip() -> None:
            self._skips = True
            if not self._loops:
                self._breaks = self._returns = True

        self._choose(self._skips, skip, go_on)

    def _turn(self, body: Body) -> Truth:
        """Run a loop's body once, and give whether the loop goes on."""
        self._skips = self._breaks = self._returns = False
        body()
        self._skips = False
        return negation(self._breaks)

    @contextlib.contextmanager
    def _loop(self, orelse: Body | None) -> Iterator[None]:
        pending = self._skips, self._breaks, self._returns  # Set only inside a `finally`.
        self._skips = self._breaks = self._returns = False
        self._loops += 1
        try:
            yield
        finally:
            self._loops -= 1
        finished = False if orelse is None else negation(self._breaks)
        self._skips = self._breaks = self._returns
        if orelse is not None:
            self._choose(finished, lambda: self.unless_jumped(orelse), None)
        if self._returns is False and pending[0] is not False:
            self._skips, self._breaks, self._returns = pending

    def while_(self, test: Callable[[], Any], body: Body, orelse: Body | None = None) -> None:
        with self._loop(orelse):
            repeat(truth(test()), lambda: both(self._turn(body), lambda: truth(test())))

    def for_(
        self, iterable: Any, body: Callable[[Any], object], orelse: Body | None = None
    ) -> None:
        with self._loop(orelse):
            if is_open(iterable):
                self._for_open(iterable, body, True)
            else:
                self._for_known(iterable, body)

    def _for_open(self, iterable: Any, body: Callable[[Any], object], going: Truth) -> None:
        sequence = as_sequence(iterable)
        index: Count = 0

        def turn() -> Truth:
            nonlocal index
            goes_on = self._turn(lambda: body(sequence.item(index)))
            index += 1
            result: Truth = both(goes_on, lambda: index < sequence.count)
            return result

        repeat(both(going, lambda: sequence.count > 0), turn)

    def _for_known(self, iterable: Any, body: Callable[[Any], object]) -> None:
        """Python counts the items, but a `break` may depend on a tensor."""
        going: Truth = True
        items, guarded = iter(iterable), 0
        for index, item in enumerate(items):
            if isinstance(item, Items):  # A generator has come to a part of an open length.
                return self._for_open([item, *items], body, going)
            is_range = isinstance(iterable, range) and len(iterable) - index > _SHORT_RANGE
            if is_range and going is not True and not guarded:
                # This fails if the body needs the index as a Python number. Unrolling gives it one.
                with contextlib.suppress(Exception):
                    return self._for_open(iterable[index:], body, going)
            guarded += going is not True
            if guarded > _MOST_UNROLLED:
                raise refusal(
                    f"more than {_MOST_UNROLLED} turns of a loop whose `break` depends on a tensor",
                    "count the turns with `while`, and use the count only with tensors",
                )
            going = self._guarded(going, body, item)
            if going is False:
                break
        return None

    def _guarded(self, going: Truth, body: Callable[[Any], object], item: Any) -> Truth:
        goes_on: Truth = choose(going, lambda: self._turn(lambda: body(item)), lambda: False)
        return goes_on
