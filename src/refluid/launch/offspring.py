"""The threads and processes that a user's reader starts for itself, and whether one has died.

Toolkits feed their own queues from such workers. When one dies, the reader waits for ever, or goes
on without its share of the data.
"""

import contextlib
import contextvars
import functools
import multiprocessing
import pickle
import signal
import threading
import traceback
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from typing import Any

from refluid.errors import FeedError
from refluid.errors.source import is_library

_FRAMES_SHOWN = 6
# What a worker meets when its reader has ended and closed the queues.
_HARMLESS = (EOFError, ConnectionError, FileNotFoundError)


def portable(error: BaseException) -> BaseException:
    """The error, fit to cross to another process, with the worker's traceback as a note."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not is_library(frame.filename)]
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        notes = getattr(error, "__notes__", [])
        error = FeedError(f"a reader's process failed with {type(error).__name__}: {error}")
        error.__notes__ = notes
    if own:
        lines = "".join(traceback.format_list(own[-_FRAMES_SHOWN:])).rstrip()
        error.add_note(f"raised in a reader's process, at\n{lines}")
    return error


class Offspring:
    """What one reader has started."""

    def __init__(self) -> None:
        self.errors: list[BaseException] = []
        self.processes: dict[BaseProcess, Any] = {}  # Each with the pipe for its error.
        self._lock = threading.Lock()

    def adopt_what_this_thread_starts(self) -> None:
        _parent.set(self)

    def raise_if_one_died(self, stalled: bool = False) -> None:
        """A process that was killed counts only once the reader has `stalled`: it may have done that."""
        with self._lock:
            for process, pipe in list(self.processes.items()):
                code: int | None = 0
                with contextlib.suppress(ValueError):  # It has ended, and been closed.
                    code = process.exitcode
                with contextlib.suppress(EOFError, OSError):
                    if pipe.poll():
                        self.errors.append(pipe.recv())
                was_killed = code is not None and code < 0 and code != -signal.SIGTERM
                if was_killed and stalled:
                    cause = f"a process that the reader started has died, with exit code {code}"
                    self.errors.append(FeedError(f"{cause}, and the reader gives no more batches"))
                if code is not None and (stalled or not was_killed):
                    self.processes.pop(process).close()
            errors, self.errors = self.errors, []
        if errors:
            raise errors[0]

    def forget_the_dead(self) -> None:
        """Before a pass, which owes nothing to how the workers of the last one ended."""
        with contextlib.suppress(Exception):
            self.raise_if_one_died(stalled=True)


_parent: contextvars.ContextVar[Offspring | None] = contextvars.ContextVar("reader", default=None)


def disown(process: BaseProcess) -> None:
    """For a process that reports its own end."""
    if parent := _parent.get():
        parent.processes.pop(process, None)


def _is_fatal(error: Exception) -> bool:
    """A missing file counts unless it is a closed queue's socket, which has no file name."""
    return not isinstance(error, _HARMLESS) or bool(getattr(error, "filename", None))


def _run_thread(run: Callable[[], None], parent: Offspring) -> None:
    parent.adopt_what_this_thread_starts()
    try:
        run()
    except Exception as error:
        if _is_fatal(error):
            error.add_note("raised in a thread that the reader started")
            parent.errors.append(error)
        raise


def _run_process(process: BaseProcess, pipe: Any) -> None:
    _parent.set(None)
    try:
        type(process).run(process)
    except Exception as error:
        if _is_fatal(error):
            with contextlib.suppress(OSError):
                pipe.send(portable(error))
        raise


@functools.cache
def watch_offspring() -> None:
    """From now on, a thread or process that is started on behalf of a reader is known to it."""
    start_thread, start_process = threading.Thread.start, BaseProcess.start

    @functools.wraps(start_thread)
    def start_watched_thread(thread: threading.Thread) -> None:
        if parent := _parent.get():
            vars(thread)["run"] = functools.partial(_run_thread, thread.run, parent)
        start_thread(thread)

    @functools.wraps(start_process)
    def start_watched_process(process: BaseProcess) -> None:
        if not (parent := _parent.get()) or "run" in vars(process):
            return start_process(process)
        ours, theirs = multiprocessing.Pipe(duplex=False)
        vars(process)["run"] = functools.partial(_run_process, process, theirs)
        with theirs:
            start_process(process)
        del vars(process)["run"]
        parent.processes[process] = ours

    threading.Thread.start = start_watched_thread  # type: ignore[method-assign, assignment]
    BaseProcess.start = start_watched_process  # type: ignore[method-assign, assignment]
