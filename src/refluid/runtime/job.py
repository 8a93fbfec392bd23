"""One kind of run: a program, the names and dtypes that are fed, and the names that are fetched."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from refluid.errors import RefluidError, listing, warn
from refluid.ir import Program
from refluid.ir.garbage import uncollected
from refluid.ops.allocator import keep_freed_memory
from refluid.ops.context import plain_kernels
from refluid.passes import optimize_for_run
from refluid.passes.precision import policy_for
from refluid.passes.share_gradients import trains_together
from refluid.runtime import profiler
from refluid.runtime.explain import trace_to_feeds, where_flaw_began
from refluid.runtime.feeds import Feeds, conformed, must_conform
from refluid.runtime.history import History
from refluid.runtime.plan import Instrument, Plan, PlanRun, Stage
from refluid.runtime.replicas import advance_together
from refluid.runtime.selection import select
from refluid.runtime.workers import agree_on_state
from refluid.values import CUDAPlace, Scope, sent


def _copied(program: Program) -> Program:
    return program.copy(lambda op: True)


def _advance(stage: Stage, runs: Sequence[PlanRun], weights: Sequence[float]) -> None:
    if len(runs) > 1:
        advance_together(stage, runs, weights)
    else:
        run = runs[0]
        for _, step in stage:
            step(run)


def _random_state(device: torch.device) -> torch.Tensor:
    return torch.cuda.get_rng_state(device) if device.type == "cuda" else torch.get_rng_state()


def _set_random_state(state: torch.Tensor, device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.set_rng_state(state, device)
    else:
        torch.set_rng_state(state)


class Job:
    """Runs a plan. When that fails, it replays the step as it was written, to find out why."""

    @uncollected()
    def __init__(
        self, program: Program, feeds: Feeds, fetches: Sequence[str], device: torch.device
    ) -> None:
        keep_freed_memory()
        self.selected = select(program, feeds, fetches)
        self.block = self.selected.global_block()
        self.feed_names, self.fetches = frozenset(feeds), fetches
        self.conforming = must_conform(self.block, feeds)
        self.policy = policy_for(program, device)
        self.is_shared = trains_together(self.selected)
        self.plan = Plan(self._optimized(stacked=True), self.feed_names, fetches)
        self.strays = [name for name in feeds if name not in self.block.vars]
        self.warned_of_flaw = False

    @functools.cached_property
    def profiled_plan(self) -> Plan:
        return Plan(self._optimized(stacked=False), self.feed_names, self.fetches, profiler.timed)

    def _optimized(self, stacked: bool) -> Program:
        program = _copied(self.selected)
        optimize_for_run(program, self.feed_names, self.fetches, self.policy, stacked)
        return program

    def _as_written(self, instrument: Instrument | None = None) -> Plan:
        return Plan(_copied(self.selected), self.feed_names, self.fetches, instrument)

    def run(
        self,
        feeds: Sequence[Feeds],
        scope: Scope,
        devices: Sequence[torch.device],
        weights: Sequence[float] = (1.0,),
        retry: Sequence[PlanRun] = (),
    ) -> list[list[Any]]:
        """Each replica's fetched values. `weights` combine the replicas' gradients."""
        plan = self.profiled_plan if profiler.recording else self.plan
        if CUDAPlace.in_use:
            plan.bring_state(scope, devices[0])
        if self.is_shared:
            agree_on_state(self.selected, scope)
        state = _random_state(devices[0]) if plan.random else None
        with _Modes(plan):
            ready = [self._prepared(*pair) for pair in zip(feeds, devices, strict=False)]
            try:
                runs = [
                    plan.start(given, scope, at) for given, at in zip(ready, devices, strict=False)
                ]
            except RefluidError:
                self._as_written().start(ready[0], scope, devices[0])  # Names the user's operators.
                raise
            for run, earlier in zip(runs, retry, strict=False):
                run.batches = earlier.batches
            try:
                _advance(plan.reversible, runs, weights)
            except RefluidError as error:
                failure = error
            else:
                if not self.warned_of_flaw:
                    self._check_losses(runs, ready, state)
                _advance(plan.irreversible, runs, weights)
                plan.finish(runs[0])
                if self.strays:
                    warn(f"the feed has {listing(self.strays)}, which the program has not: ignored")
                    self.strays = []
                return [[run.values.get(name) for name in self.fetches] for run in runs]
        explained, suspects = self._explained(failure, runs, ready, state)
        unconformed = suspects & {name for given in ready for name in self._unconformed(given)}
        if not unconformed:
            raise explained from None
        # The declaration says what is meant, now that the feed's own form has failed.
        self.conforming = self.conforming | unconformed
        try:
            return self.run(feeds, scope, devices, weights, runs)
        except RefluidError:
            self.conforming = self.conforming - unconformed
            raise

    def _prepared(self, feeds: Feeds, device: torch.device) -> Feeds:
        if self.conforming:
            feeds = feeds | {n: conformed(self.block.vars[n], feeds[n]) for n in self.conforming}
        return {n: sent(v, device) for n, v in feeds.items()} if CUDAPlace.in_use else feeds

    def _unconformed(self, feeds: Feeds) -> Iterator[str]:
        for name, value in feeds.items():
            variable = self.block.vars.get(name)
            if variable is not None and conformed(variable, value) is not value:
                yield name

    def _replay(
        self, run: PlanRun, feeds: Feeds, state: torch.Tensor | None
    ) -> tuple[History, RefluidError | None]:
        history = History()
        plan = self._as_written(history)
        now = _random_state(run.device)
        try:
            with _Modes(plan):
                _set_random_state(now if state is None else state, run.device)
                again = plan.start(feeds, run.scope, run.device)
                again.batches = run.batches
                _advance(plan.reversible, [again], ())
        except RefluidError as error:
            return history, error
        finally:
            _set_random_state(now, run.device)
        return history, None

    def _explained(
        self,
        failure: RefluidError,
        runs: Sequence[PlanRun],
        feeds: Sequence[Feeds],
        state: torch.Tensor | None,
    ) -> tuple[RefluidError, frozenset[str]]:
        """The error in the terms of the program as it was written, and the names behind it."""
        if failure.operator == "read":  # Reading again would give another batch, or wait for one.
            return failure, frozenset()
        for run, given in zip(runs, feeds, strict=True):
            history, error = self._replay(run, given, state)
            if error is not None and history.failed is not None:
                trace_to_feeds(error, history.failed, self.block, self.feed_names)
                return error, frozenset(fact.name for fact in history.failed.ancestry())
        return failure, self.feed_names

    def _check_losses(
        self, runs: Sequence[PlanRun], feeds: Sequence[Feeds], state: torch.Tensor | None
    ) -> None:
        for run, given in zip(runs, feeds, strict=True):
            for name in self.fetches:
                value = run.values.get(name)
                if (
                    isinstance(value, torch.Tensor)
                    and value.numel() == 1
                    and not math.isfinite(value.item())
                ):
                    self.warned_of_flaw = True
                    fact = self._replay(run, given, state)[0].facts.get(name)
                    if fact is not None and fact.flaw:
                        warn(where_flaw_began(fact, self.feed_names))
                    return


class _Modes:
    """What kernels must know of the plan that they are in. A class, as this is entered at each step."""

    def __init__(self, plan: Plan) -> None:
        self.tape = plan.tape

    def __enter__(self) -> None:
        self.was_recording = torch.is_grad_enabled()
        torch.set_grad_enabled(bool(self.tape.passes))
        self.token = plain_kernels.set(self.tape.second_order)

    def __exit__(self, *exception: object) -> None:
        plain_kernels.reset(self.token)
        torch.set_grad_enabled(self.was_recording)
