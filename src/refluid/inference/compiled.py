"""`CompiledProgram.with_inference_optimize`: `Executor.run` on the predictor's engines."""

from collections.abc import Callable
from typing import Any

from refluid.inference.calls import as_tensors, read_tensors
from refluid.inference.deployment import Deployment, deploy
from refluid.inference.options import Options
from refluid.inference.tensors import PaddleTensor
from refluid.ir import Program
from refluid.runtime import Request, run_program

Source = Callable[[], tuple[str | bytes, str | bytes | None]]


class OptimizedRunner:
    """A feed dict runs the program on a copy of the weights that the scope holds at the first run.

    A list of PaddleTensors runs the config's own model, as on Fluid.
    """

    def __init__(self, program: Program, options: Options, source: Source, by_name: bool) -> None:
        self.program, self.options, self.source, self.by_name = program, options, source, by_name
        self.saved: Deployment | None = None

    def __call__(self, request: Request) -> list[Any]:
        feed = request.feed
        if isinstance(feed, list | tuple) and feed and isinstance(feed[0], PaddleTensor):
            saved = self.saved = self.saved or deploy(*self.source(), self.options)
            return as_tensors(
                saved.run(read_tensors(feed, saved.feeds, self.by_name)), saved.fetches
            )
        return run_program(self.program, request)
