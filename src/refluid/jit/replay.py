"""A trace, called in place of its function for as long as that would do the same."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any

from refluid.build.structures import children, flatten, is_sequence, rebuilt
from refluid.eager.tensor import Tensor
from refluid.ir import Parameter
from refluid.jit.running import Runner
from refluid.jit.state import Slot
from refluid.jit.symbols import Items, Traced
from refluid.jit.tracing import Trace, names_of, symbols_in

_BOOKKEEPING = "_built", "_static_methods"  # Attributes that a layer's first call sets.


class Replay:
    """Runs the Program, and then does to Python's state what the function did."""

    def __init__(self, trace: Trace) -> None:
        self.trace, state = trace, trace.state
        self._effects = dict(trace.effects)
        for slot, value in trace.effects.items():
            if slot.key in _BOOKKEEPING or (self._is_log(slot, value) and not symbols_in(value)):
                state.put({slot: self._effects.pop(slot)})
                state.accept(slot)
        self._stored = {slot for slot, value in self._effects.items() if symbols_in(value)}
        self._names = names_of(symbols_in([trace.returned, *map(self._effects.get, self._stored)]))
        feeds = [variable.name for variable in trace.inputs]
        self._runner = Runner(trace.main_program, feeds, self._names, trace.captured)
        tensors = [t for t in trace.captured.values() if not isinstance(t, Parameter)]
        self._specs = [(tensor, tensor.spec) for tensor in tensors]

    def _is_log(self, slot: Slot, value: Any) -> bool:
        """Whether this is a list that the function only appends to. As on Paddle, it does so once."""
        before = self.trace.state.before(slot)
        is_list = isinstance(self.trace.state.holder(slot), list)
        return is_list and len(value) > len(before) and all(map(operator.is_, before, value))

    def is_current(self) -> bool:
        """Whether the attributes, variables and buffers that the function can reach are as they were."""
        state = self.trace.state

        def is_overwritten(slot: Slot, value: Any) -> bool:
            is_result = slot in self._stored and not isinstance(state.holder(slot), list)
            return is_result and type(value) is type(state.before(slot))

        return (
            all(is_overwritten(slot, value) for slot, value in state.changes().items())
            and state.opaque_change() is None
            and all(tensor.spec == spec for tensor, spec in self._specs)
        )

    def __call__(self, inputs: Sequence[Tensor]) -> Any:
        results = dict(zip(self._names, self._runner(inputs), strict=True))

        def filled(value: Any) -> Any:
            if isinstance(value, Traced):
                is_none = value.absent is not None and results[value.absent.name].item()
                return None if is_none else results[value.name]
            if not (is_sequence(value) and any(isinstance(v, Traced) for v in flatten(value))):
                return value
            return rebuilt(value, list(spread(value)))

        def spread(nest: Any) -> Iterator[Any]:
            for child in children(nest):
                yield from results[child.name] if isinstance(child, Items) else [filled(child)]

        effects = self._effects.items()
        self.trace.state.put({s: filled(v) if s in self._stored else v for s, v in effects})
        return filled(self.trace.returned)
