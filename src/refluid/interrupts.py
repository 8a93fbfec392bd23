"""Holding signals back while several things are changed that must change together."""

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in enums, at eight times the cost.
import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Self, TypeAlias

_Handler: TypeAlias = Callable[[int, FrameType | None], object]

# What users, schedulers and timers send. A handler of any of them may raise, or save a checkpoint.
_NAMES = "INT TERM HUP QUIT BREAK USR1 USR2 ALRM VTALRM PROF XCPU"
_SIGNALS = [int(n) for name in _NAMES.split() if (n := getattr(signal, f"SIG{name}", None))]


class _Relay:
    """Stands in for a handler. Once its hold has ended it only forwards, so a leftover is harmless."""

    def __init__(self, hold: "Hold", handler: _Handler) -> None:
        self.hold, self.handler = hold, handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        hold = self.hold
        if not hold.active:
            self.handler(number, frame)
        elif hold.yields and number == signal.SIGINT and number in hold.pending:
            hold.yields = False
            del hold.pending[number]
            self.handler(number, frame)
        else:
            hold.pending[number] = self.handler, frame


class Hold:
    """Python's signal handlers wait until the block ends. See `uninterrupted`."""

    def __init__(self) -> None:
        self.active = self.yields = False
        self.pending: dict[int, tuple[_Handler, FrameType | None]] = {}
        self._handlers: dict[int, _Handler] = {}

    def __enter__(self) -> Self:
        # Handlers run in the main thread alone, so no other can be interrupted.
        if threading.current_thread() is threading.main_thread():
            for number in _SIGNALS:
                handler = _signal.getsignal(number)
                while handler.__class__ is _Relay and not handler.hold.active:
                    handler = handler.handler
                if callable(handler):
                    self._handlers[number] = handler
                    _signal.signal(number, _Relay(self, handler))
            self.active = True
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            for number, handler in self._handlers.items():
                if _signal.getsignal(number).__class__ is _Relay:  # Or the block has set its own.
                    _signal.signal(number, handler)
        finally:
            self.active = False
        if self.pending:
            with contextlib.ExitStack() as calls:  # Each runs, even if an earlier one raises.
                for number, (handler, frame) in reversed(self.pending.items()):
                    calls.callback(handler, number, frame)

    @contextlib.contextmanager
    def yielding(self) -> Iterator[None]:
        """For a stretch that may hang, and that the caller can undo: a second Ctrl-C gets through."""
        self.yields = True
        try:
            yield
        finally:
            self.yields = False


def uninterrupted() -> Hold:
    """A block that Ctrl-C cannot cut in two. Signals that come during it are handled at its end.

    Blocking them with `pthread_sigmask` would not do: another thread would receive the signal, and
    Python would run its handler in the main thread all the same.
    """
    return Hold()
