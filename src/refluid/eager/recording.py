"""Writing down the operators that imperative code runs, as a Program. PaddleSlim walks such a one."""

from collections.abc import Sequence

from refluid.ir import Builder, Call, Operator, Program, Spec, Variable, WrappingBuilder
from refluid.ir.desc import ProgramDesc


class Recorder:
    """What has run since `reset`. It keeps those tensors alive."""

    def __init__(self) -> None:
        self.calls: list[tuple[Call, list[Variable]]] = []

    def reset(self) -> None:
        self.calls = []

    def create_program_desc(
        self,
        feed_vars: Sequence[Variable],
        feed_prefix: str,
        fetch_vars: Sequence[Variable],
        fetch_prefix: str,
        tmp_prefix: str,
    ) -> tuple[ProgramDesc, list[str], list[str], list[Variable]]:
        """The program, the names of its inputs and outputs, and its persistable tensors."""
        block, stored = Program().global_block(), []
        ends = (feed_prefix, feed_vars), (fetch_prefix, fetch_vars)
        chosen = {id(x): f"{prefix}{at}" for prefix, side in ends for at, x in enumerate(side)}
        names: dict[int, str] = {}

        def name_of(x: Variable) -> str:
            if id(x) not in names:
                own = x.name if x.persistable else f"{tmp_prefix}{len(names)}"
                names[id(x)] = chosen.get(id(x), own)
                spec = Spec.of(x.shape, x.dtype)
                Variable(block, name=names[id(x)], spec=spec, persistable=x.persistable)
                stored.extend([x] if x.persistable else [])
            return names[id(x)]

        for call, results in self.calls:
            inputs = {slot: list(map(name_of, given)) for slot, given in call.inputs.items()}
            slots, rest = call.definition.results, list(map(name_of, results))
            outputs = {}
            for at, slot in enumerate(slots, 1):
                count = len(rest) - (len(slots) - at) if slot.many else 1
                outputs[slot.name], rest = rest[:count], rest[count:]
            block.add(Operator(block, call.definition.type, inputs, outputs, call.attrs))
        feeds, fetches = (list(map(name_of, side)) for _, side in ends)
        return block.program.desc, feeds, fetches, stored


class RecordingBuilder(WrappingBuilder):
    """Runs each operator, and tells a Recorder."""

    def __init__(self, inner: Builder, recorder: Recorder) -> None:
        super().__init__(inner)
        self.recorder = recorder

    def apply(self, call: Call) -> list[Variable]:
        results = self.inner.apply(call)
        self.recorder.calls.append((call, results))
        return results
