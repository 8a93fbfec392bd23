"""`CompiledProgram.with_inference_optimize`: `Executor.run` on the predictor's engines."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from refluid.errors import RefluidError
from refluid.inference.batches import as_batch, as_lod_tensor
from refluid.inference.calls import as_tensors, read_tensors
from refluid.inference.deployment import Deployment
from refluid.inference.loading import Deployed, deploy
from refluid.inference.options import Options
from refluid.inference.tensors import PaddleTensor
from refluid.ir import Program
from refluid.ir.dataflow import free_inputs, walk
from refluid.runtime import Request, run_program
from refluid.runtime.feeds import read_feed
from refluid.runtime.fetches import as_fetched, read_fetch_list
from refluid.values import LoDTensor


class OptimizedRunner:
    """A feed dict runs the program on the scope's weights, and prepares it again if they change.

    A list of PaddleTensors runs the config's own model, as on Fluid.
    """

    def __init__(
        self,
        program: Program,
        options: Options,
        source: Callable[[], tuple[str | bytes, str | bytes | None]],
        by_name: bool,
    ) -> None:
        self.program, self.options, self.source, self.by_name = program, options, source, by_name
        self.deployments: dict[tuple[Any, ...], Deployment] = {}

    @functools.cached_property
    def saved(self) -> Deployed:
        return deploy(*self.source(), self.options)

    def __call__(self, request: Request) -> list[Any]:
        feed = request.feed
        if isinstance(feed, list | tuple) and feed and isinstance(feed[0], PaddleTensor):
            results = self.saved.run(read_tensors(feed, self.saved.feeds, self.by_name))
            return as_tensors(results, self.saved.fetches)
        if not isinstance(feed, Mapping):
            return run_program(self.program, request)
        values = read_feed(self.program.global_block(), feed)
        fetches = read_fetch_list(request.fetch_list)[0]
        key = (tuple(values), fetches, request.scope)
        deployment = self.deployments.get(key) or self._deploy(list(values), fetches, request)
        if deployment is None:
            return run_program(self.program, request)
        self.deployments[key] = deployment
        try:
            results = deployment.run(
                as_batch((name, LoDTensor.holding(value)) for name, value in values.items())
            )
        except RefluidError:  # This caller has a feed, so the Executor's words are the right ones.
            results = {}
        if not results:
            return run_program(self.program, request)
        return [
            as_fetched(as_lod_tensor(results, name).value, request.return_numpy) for name in fetches
        ]

    def _deploy(
        self, feeds: list[str], fetches: Sequence[str], request: Request
    ) -> Deployment | None:
        """None leaves the call to the Executor, which also explains an unknown name or a missing weight."""
        known = self.program.global_block().vars
        if not fetches or not all(n in known and known[n].is_tensor for n in (*feeds, *fetches)):
            return None
        if any(op.type == "assert" for op in walk(self.program.global_block().ops)):
            return None  # Pruning would drop it.
        program = self.program.prune(fetches, feeds)
        weights = free_inputs(program.global_block(), fetches).keys() - set(feeds)
        if not all(isinstance(request.scope.read(name), torch.Tensor) for name in weights):
            return None
        place = request.place if request.place.is_gpu_place() else self.options.place
        options = dataclasses.replace(self.options, place=place)
        deployment = Deployment(program, feeds, fetches, request.scope, options)
        deployment.watch_weights()
        return deployment
