"""A model that is ready to run. It holds no inputs or results, so a predictor's clones share it."""

import contextlib
import itertools
import weakref
from collections.abc import Mapping, Sequence

import torch

from refluid.errors import RefluidError, UnsupportedError
from refluid.export import Lowered, input_spec, lower
from refluid.inference import choosing
from refluid.inference.batches import Batch, Engine, alike, conformed_batch, spec_in
from refluid.inference.engines import ExecutorEngine, OnnxEngine, session_options
from refluid.inference.options import AUTO, EXECUTOR, ONNXRUNTIME, Options
from refluid.ir import Program, Spec
from refluid.passes.inference import Frozen, freeze, optimize_for_inference
from refluid.passes.pipeline import report
from refluid.runtime import profiler
from refluid.runtime.selection import select
from refluid.values import Scope

_MOST_FORMS = 4  # Each may cost a session, with its own copy of the weights.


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
        self._model = optimized(self.program, feeds, fetches, scope, options)
        self._detours: dict[tuple[Spec, ...], Engine | None] = {}
        self.declined = 0  # Calls that the chosen engine could not take.
        self._calls = itertools.count(1)
        self._choose()
        if options.profile and not profiler.recording:
            profiler.start_profiler("All")
            weakref.finalize(self, profiler.stop_profiler, "total", None)

    def _choose(self) -> None:
        objection = choosing.why_executor(self._model.program, self.options)
        try:
            onnx = None if objection else self._on_onnxruntime()
        except RefluidError as error:
            onnx, objection = None, error.cause
        except Exception as error:  # Such as a kernel that ONNX Runtime lacks for some dtype.
            onnx, objection = None, f"ONNX Runtime cannot load the model: {error!s:.200}"
        self._objection = objection
        if onnx is None and self.options.engine == ONNXRUNTIME:
            raise UnsupportedError(
                f"this model cannot run on ONNX Runtime, since {objection}",
                fix="leave the engine at `auto`",
            )
        if onnx is None:
            self._use(self._on_executor(), EXECUTOR, str(objection))
        elif self.options.engine == AUTO and choosing.is_contested(self._model.program):
            self._first = onnx
            self._use(self._on_trial, ONNXRUNTIME, "both engines will be timed on the second call")
        else:
            asked = self.options.engine == ONNXRUNTIME
            self._use(onnx, ONNXRUNTIME, "it was asked for" if asked else "it has every operator")

    def _use(self, engine: Engine, name: str, reason: str) -> None:
        self._fast, self.engine, self.reason = engine, name, reason

    def specs_for(self, example: Batch | None = None) -> dict[str, Spec]:
        """The inputs of an ONNX graph: as declared, or as open as `example` needs them to be."""
        specs = {variable.name: input_spec(variable) for variable in self._declared}
        if example is None:
            return specs
        fitted = conformed_batch(example, self._declared)
        return {name: _form(spec_in(fitted, name), spec) for name, spec in specs.items()}

    def lowered(self, specs: Mapping[str, Spec]) -> Lowered:
        weights = {name: value.numpy() for name, value in self._model.constants.items()}
        return lower(self._model.program, weights, self.feeds, self.fetches, specs)

    def _on_onnxruntime(self, example: Batch | None = None) -> OnnxEngine:
        lowered = self.lowered(specs := self.specs_for(example))
        specs = {name: spec.with_lod_level(lowered.inputs[name]) for name, spec in specs.items()}
        return OnnxEngine(lowered.session(session_options(self.options.threads)), specs)

    def _on_executor(self) -> ExecutorEngine:
        if self.options.threads:
            torch.set_num_threads(self.options.threads)  # For the whole process, as on Fluid.
        scope = Scope(self.scope)
        for name, value in self._model.constants.items():
            scope.var(name).value = value
        ranks = {name: spec.ndim for name, spec in self.inputs.items()}
        return ExecutorEngine(
            self._model.program, self.feeds, self.fetches, scope, self.options.place, ranks
        )

    def _on_trial(self, batch: Batch) -> Batch:
        onnx = self._first
        results = onnx(batch)
        if next(self._calls) == choosing.TRIAL_CALL:
            self._use(onnx, ONNXRUNTIME, "the Executor did not give the same results")
            onnx_time, executor = choosing.best_time(onnx, batch), self._on_executor()
            if alike(executor(batch), results):
                executor_time = choosing.best_time(executor, batch)
                self.reason = (
                    f"a call took {1e3 * onnx_time:.3g} ms on ONNX Runtime, "
                    f"and {1e3 * executor_time:.3g} ms on the Executor"
                )
                if executor_time < choosing.MARGIN * onnx_time:
                    self._use(executor, EXECUTOR, self.reason)
                    self._first = executor  # The session's memory is free to go.
        return results

    def run(self, batch: Batch) -> Batch:
        try:
            return self._fast(batch)
        except Exception:
            pass  # Go on outside the handler: the engine's own message is no part of the story.
        return self._run_unusual(batch)

    def _run_unusual(self, batch: Batch) -> Batch:
        """A batch that is wrong, or only of another form than the model declares."""
        if not self.inputs.keys() <= batch.keys():
            return self._as_written(batch)
        form = tuple(_form(spec_in(batch, name), spec) for name, spec in self.inputs.items())
        if detour := self._detours.get(form):
            with contextlib.suppress(Exception):
                return detour(batch)
        results = self._as_written(batch)
        self.declined += 1
        if form not in self._detours and len(self._detours) < _MOST_FORMS:
            self._detours[form] = self._detour(batch, results)
        return results

    def _detour(self, example: Batch, wanted: Batch) -> Engine | None:
        """A fast way for batches like this one, if it gives what the program as written gave."""

        def conforming(engine: Engine) -> Engine:
            return lambda batch: engine(conformed_batch(batch, self._declared))

        for lower_again in (False, True)[: 1 if self._objection else 2]:
            with contextlib.suppress(Exception):
                engine = conforming(self._on_onnxruntime(example) if lower_again else self._fast)
                if alike(engine(example), wanted):
                    return engine
        return None

    def fetching(self, name: str) -> "Deployment":
        """The same model with one more output."""
        return Deployment(self.program, self.feeds, [*self.fetches, name], self.scope, self.options)


def _form(given: Spec, declared: Spec) -> Spec:
    """`given`, with the sizes left open that the declaration does not share."""
    fixed = declared.shape if declared.ndim == given.ndim else [None] * given.ndim
    return given.with_shape(a if a == b else None for a, b in zip(given.shape, fixed, strict=True))
