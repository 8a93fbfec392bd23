"""A model that is ready to run. It holds no inputs or results, so a predictor's clones share it."""

import contextlib
import itertools
import weakref
from collections.abc import Sequence

import torch

from refluid.errors import RefluidError, UnsupportedError
from refluid.inference import choosing
from refluid.inference.batches import Batch, Engine, alike, cast_batch
from refluid.inference.engines import Declined, ExecutorEngine, OnnxEngine, gist
from refluid.inference.options import EXECUTOR, ONNXRUNTIME, Options
from refluid.inference.sessions import Sessions
from refluid.ir import Program
from refluid.ops.constants import as_constant
from refluid.passes.inference import Frozen, freeze, optimize_for_inference
from refluid.passes.pipeline import report
from refluid.runtime import profiler
from refluid.runtime.selection import select
from refluid.settings import is_plain
from refluid.values import Scope


def optimized(
    program: Program, feeds: Sequence[str], fetches: Sequence[str], scope: Scope, options: Options
) -> Frozen:
    """A copy of the program after the passes, and its constants."""
    model = freeze(select(program, feeds, fetches), feeds, fetches, scope)
    model.table_bytes = int(options.table_mb * 2**20)
    with torch.no_grad():
        report(optimize_for_inference(model, options.passes), forced=options.debug)
    return model


class Deployment:
    """Runs the optimized model on the chosen engine, and what that cannot take as it was written.

    So a failure on either engine has the Executor's explanation, in the names of the saved model.
    """

    def __init__(
        self,
        program: Program,
        feeds: Sequence[str],
        fetches: Sequence[str],
        scope: Scope,
        options: Options,
    ) -> None:
        self.program = program.copy(lambda op: op.type not in ("feed", "fetch"))
        self.feeds, self.fetches = list(feeds), list(fetches)
        self.scope, self.options = scope, options
        self._declared = [self.program.global_block().var(name) for name in feeds]
        self.inputs = {variable.name: variable.spec for variable in self._declared}
        for variable in self._declared:
            variable.need_check_feed = False  # Fluid's predictor takes any size that runs.
        if "is_test_pass" in options.passes:
            self.program.set_test_mode()
        self._as_written = ExecutorEngine(self.program, feeds, fetches, scope, options.place)
        self.model = optimized(self.program, feeds, fetches, scope, options)
        self._sessions: Sessions | None
        self.declined = 0  # Calls that the chosen engine could not take.
        self._calls = itertools.count(1)
        self._choose()
        if options.profile and not profiler.recording:
            profiler.start_profiler("All")
            weakref.finalize(self, profiler.stop_profiler, "total", None)

    def _choose(self) -> None:
        if is_plain():
            self._sessions = None
            self._use(self._as_written, EXECUTOR, "plain mode is on")
            return
        objection, self._sessions = choosing.why_executor(self.model.program, self.options), None
        try:
            if not objection:
                self._sessions = Sessions(self.model, self._declared, self.options.threads)
        except RefluidError as error:
            objection = error.cause
        except Exception as error:  # Such as a kernel that ONNX Runtime lacks for some dtype.
            objection = f"ONNX Runtime cannot load the model: {gist(error)}"
        asked = self.options.engine == ONNXRUNTIME
        if self._sessions is None and asked:
            raise UnsupportedError(
                f"this model cannot run on ONNX Runtime, since {objection}",
                fix="leave the engine at `auto`",
            )
        if self._sessions is None:
            self._use(self._on_executor(), EXECUTOR, str(objection))
        elif not asked and choosing.is_contested(self.model.program):
            self._use(self._on_trial, ONNXRUNTIME, "both engines will be timed on the second call")
        else:
            reason = "it was asked for" if asked else "it has every operator"
            self._use(self._sessions.current, ONNXRUNTIME, reason)

    def _use(self, engine: Engine, name: str, reason: str) -> None:
        self._fast, self.engine, self.reason = engine, name, reason

    def _on_executor(self) -> ExecutorEngine:
        if self.options.threads:
            torch.set_num_threads(self.options.threads)  # For the whole process, as on Fluid.
        scope = Scope(self.scope)
        for name, value in self.model.constants.items():
            scope.var(name).value = as_constant(value)
        ranks = {name: spec.ndim for name, spec in self.inputs.items()}
        return ExecutorEngine(
            self.model.program, self.feeds, self.fetches, scope, self.options.place, ranks
        )

    def _on_trial(self, batch: Batch) -> Batch:
        if (sessions := self._sessions) is None:  # Another thread has ended the trial.
            return self._fast(batch)
        results = sessions.widen(batch)
        if next(self._calls) == choosing.TRIAL_CALL:
            self._use(sessions.current, ONNXRUNTIME, "the Executor did not give the same results")
            onnx_time, executor = choosing.best_time(sessions.current, batch), self._on_executor()
            if alike(executor(batch), results):
                executor_time = choosing.best_time(executor, batch)
                self.reason = (
                    f"a call took {1e3 * onnx_time:.3g} ms on ONNX Runtime, "
                    f"and {1e3 * executor_time:.3g} ms on the Executor"
                )
                if executor_time < choosing.MARGIN * onnx_time:
                    self._use(executor, EXECUTOR, self.reason)
                    self._sessions = None
        return results

    def run(self, batch: Batch) -> Batch:
        if is_plain():
            return self._as_written(batch)
        try:
            return self._fast(batch)
        except Exception:
            pass  # Go on outside the handler: the engine's own message is no part of the story.
        with contextlib.suppress(Exception):
            return self._run_adapted(batch)
        results = self._as_written(batch)
        self.declined += 1
        return results

    def _run_adapted(self, batch: Batch) -> Batch:
        """A batch in NumPy's default dtypes, or of sizes that have not come before."""
        cast, sessions = cast_batch(batch, self._declared), self._sessions
        if sessions is not None and isinstance(self._fast, OnnxEngine):
            results = sessions.widen(cast)
            self._fast = sessions.current
            return results
        if all(cast[name].dtype == batch[name].dtype for name in self.feeds):
            raise Declined
        return self._fast(cast)

    def fetching(self, name: str) -> "Deployment":
        """The same model with one more output."""
        return Deployment(self.program, self.feeds, [*self.fetches, name], self.scope, self.options)
