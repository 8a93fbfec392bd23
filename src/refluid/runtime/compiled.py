"""CompiledProgram and ParallelExecutor: a Program together with how it is to be run."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self

from refluid.errors import ArgumentError, ProgramError, WorkerError
from refluid.ir import Program, default_main_program
from refluid.ir.dataflow import walk
from refluid.ops.autodiff import backward
from refluid.ops.collective import world
from refluid.passes.share_gradients import SHARES_GRADIENTS
from refluid.runtime.executor import Request, run_program
from refluid.runtime.strategies import BuildStrategy, ExecutionStrategy, require_supported
from refluid.values import CPUPlace, CUDAPlace, Place, Scope, cpu_places, cuda_places, global_scope

Runner = Callable[[Request], list[Any]]


class InferenceConfig(Protocol):
    def runner_for(self, program: Program) -> Runner: ...


class CompiledProgram:
    """A Program for `Executor.run`, to be run on several places or by the predictor's engine."""

    def __init__(
        self, program_or_graph: Program, build_strategy: BuildStrategy | None = None
    ) -> None:
        program_or_graph = getattr(program_or_graph, "program", program_or_graph)  # A core.Graph.
        if not isinstance(program_or_graph, Program):
            raise ArgumentError(
                f"CompiledProgram needs a Program, not a {type(program_or_graph).__name__}"
            )
        self._program = program_or_graph
        self._build_strategy = build_strategy or BuildStrategy()
        self._exec_strategy = ExecutionStrategy()
        self._places: list[Place] | None = None
        self._mode: str | None = None
        self.runner: Runner = functools.partial(run_program, self._program)

    def _choose(self, mode: str) -> None:
        if self._mode is not None:
            raise ProgramError(
                f"{mode} is called on a CompiledProgram that has had {self._mode}",
                fix="make a new CompiledProgram for each",
            )
        self._mode = mode

    def with_data_parallel(
        self,
        loss_name: str | None = None,
        build_strategy: BuildStrategy | None = None,
        exec_strategy: ExecutionStrategy | None = None,
        share_vars_from: "CompiledProgram | None" = None,
        places: Place | Sequence[Place] | None = None,
    ) -> Self:
        """Share each batch among `places`, average the gradients, and join the fetched values.

        All programs that run in one scope share its variables, with or without `share_vars_from`.
        """
        self._choose("with_data_parallel")
        self._build_strategy = build_strategy or self._build_strategy
        self._exec_strategy = exec_strategy or self._exec_strategy
        if places is not None:
            self._places = [places] if isinstance(places, Place) else list(places)
        self._join_trainers(self._build_strategy.num_trainers)
        self.runner = self._run_parallel
        return self

    def _join_trainers(self, count: int) -> None:
        if count == 1:
            return
        if count != world.size():
            raise WorkerError(
                f"num_trainers is {count}, but the job has {world.size()} workers",
                fix=f"start the script with `refluid run --nproc {count}`",
            )
        if not SHARES_GRADIENTS.of(self._program):
            SHARES_GRADIENTS.set(self._program, True)
        self._program.touch()

    def with_inference_optimize(self, config: InferenceConfig) -> Self:
        """Run on the predictor's engine. The feed may be a dict, or a list of PaddleTensors."""
        self._choose("with_inference_optimize")
        self.runner = config.runner_for(self._program)
        return self

    _with_inference_optimize = with_inference_optimize

    def places(self, like: Place) -> list[Place]:
        if self._places is None:
            self._places = [*(cuda_places() if isinstance(like, CUDAPlace) else cpu_places())]
        return self._places

    def _run_parallel(self, request: Request) -> list[Any]:
        places, strategy = self.places(request.place), self._build_strategy
        require_supported(strategy, self._exec_strategy, len(places))
        program, scaling = self._program, strategy.gradient_scale_strategy
        if strategy.sync_batch_norm and world.size() > 1:
            program = program.derived(_synchronized, functools.partial(_synchronized, program))
        if scaling == scaling.Customized:
            program = program.derived(_fed_scale, functools.partial(_fed_scale, program))
        for _ in range(self._exec_strategy.num_iteration_per_run if request.feed is None else 1):
            results = run_program(program, request, places, scaling == scaling.CoeffNumDevice)
        return results


def _synchronized(program: Program) -> Program:
    """A copy whose batch norms take their statistics over the batches of all workers."""
    twin = program.clone()
    for op in walk(twin.global_block().ops):
        if op.type == "batch_norm":
            op.type = "sync_batch_norm"
    return twin


def _fed_scale(program: Program) -> Program:
    """A copy whose backward passes start from what is fed as the gradient of the loss."""
    twin = program.clone()
    block = twin.global_block()
    for op in block.ops:
        if op.type == backward.type and not op.input("TargetGrads"):
            loss = block.var(op.inputs["Targets"][0])
            block.create_var(name=loss.grad_name, spec=loss.spec).is_data = True
            pairs = zip(op.inputs["X"], op.outputs["Grads"], strict=True)
            others = {x: gradient for x, gradient in pairs if x != loss.name}
            op.inputs |= {"X": list(others), "TargetGrads": [loss.grad_name]}
            op.outputs["Grads"], op.attrs["seeded"] = list(others.values()), [0]
    return twin


class ParallelExecutor:
    """The older spelling of `CompiledProgram.with_data_parallel`, with an Executor of its own."""

    def __init__(
        self,
        use_cuda: bool,
        loss_name: str | None = None,
        main_program: Program | None = None,
        share_vars_from: "ParallelExecutor | None" = None,
        exec_strategy: ExecutionStrategy | None = None,
        build_strategy: BuildStrategy | None = None,
        num_trainers: int = 1,
        trainer_id: int = 0,
        scope: Scope | None = None,
    ) -> None:
        if num_trainers != 1:
            build_strategy = dataclasses.replace(
                build_strategy or BuildStrategy(), num_trainers=num_trainers
            )
        self._place = CUDAPlace(0) if use_cuda else CPUPlace()
        self._scope: Scope = share_vars_from._scope if share_vars_from else scope or global_scope()
        self._compiled = CompiledProgram(main_program or default_main_program())
        self._compiled.with_data_parallel(loss_name, build_strategy, exec_strategy)

    @property
    def device_count(self) -> int:
        return len(self._compiled.places(self._place))

    def run(
        self, fetch_list: Any, feed: Any = None, feed_dict: Any = None, return_numpy: bool = True
    ) -> list[Any]:
        """As `Executor.run`, but with the fetch list first."""
        feed = feed_dict if feed is None else feed
        return self._compiled.runner(
            Request(feed, fetch_list, self._scope, self._place, return_numpy)
        )

    def drop_local_exe_scopes(self) -> None:
        """Temporaries are freed as the run goes, so there is nothing to drop."""
