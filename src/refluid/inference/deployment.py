"""A model that is ready to run. It holds no inputs or results, so a predictor's clones share it."""

from collections.abc import Sequence

from refluid.inference.batches import Batch, as_batch, as_lod_tensor
from refluid.inference.options import Options
from refluid.io.models import read_model
from refluid.ir import Program
from refluid.runtime import Request, run_program
from refluid.values import Scope


class Deployment:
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
        self.inputs = {name: self.program.global_block().var(name).spec for name in feeds}
        for variable in self.program.list_vars():
            variable.need_check_feed = False
        self.engine, self.reason = "executor", "it is the only engine"

    def run(self, batch: Batch) -> Batch:
        feed = {name: as_lod_tensor(batch, name) for name in self.feeds if name in batch}
        request = Request(feed, self.fetches, self.scope, self.options.place, False)
        return as_batch(zip(self.fetches, run_program(self.program, request), strict=True))

    def fetching(self, name: str) -> "Deployment":
        return Deployment(self.program, self.feeds, [*self.fetches, name], self.scope, self.options)


def deploy(path: str | bytes, params: str | bytes | None, options: Options) -> Deployment:
    model, scope = read_model(path, params), Scope()
    model.assign(scope, options.place.device)
    return Deployment(model.program, model.feed_names, model.fetch_names, scope, options)
