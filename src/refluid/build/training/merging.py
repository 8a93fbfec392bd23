"""An imperative step as one pass through memory: all updates, with their L2 decay, in one call."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from refluid.ir import Builder, Call, Variable, WrappingBuilder, building, current_builder
from refluid.ops.update.merging import MERGED, split_settings


class _Merging(WrappingBuilder):
    """Holds back updates until something else needs what they read or write."""

    def __init__(self, inner: Builder, decays: Mapping[Variable, float]) -> None:
        super().__init__(inner)
        self._decays = decays
        self._waiting: Call | None = None
        self._shared: dict[str, Any] = {}
        self._written: set[int] = set()

    def flush(self) -> None:
        waiting, self._waiting, self._written = self._waiting, None, set()
        if waiting is not None:
            self.inner.apply(waiting)

    def _hold(self, call: Call) -> None:
        merged = MERGED[call.definition.type]
        shared, own = split_settings(call.definition.type, call.attrs)
        own["regularization_coeff"] += self._decays.get(call.inputs["Param"][0], 0.0)
        if self._waiting is None or (self._waiting.definition, self._shared) != (merged, shared):
            self.flush()
            self._waiting, self._shared = Call(merged, {}, dict(shared), {}, None), shared
        lists: Any = self._waiting
        for slot, tensors in call.inputs.items():
            lists.inputs.setdefault(slot, []).extend(tensors)
        for name, value in own.items():
            lists.attrs.setdefault(name, []).append(value)
        self._written.update(id(tensor) for slot in call.into.values() for tensor in slot)

    def apply(self, call: Call) -> list[Variable]:
        merged = MERGED.get(call.definition.type)
        holds = merged is not None and len(call.inputs) == len(merged.inputs)
        read = (id(tensor) for slot in call.inputs.values() for tensor in slot)
        if (call.into and not holds) or not self._written.isdisjoint(read):
            self.flush()
        if not holds:
            return self.inner.apply(call)
        self._hold(call)
        return []


@contextlib.contextmanager
def merging_updates(decays: Mapping[Variable, float]) -> Iterator[None]:
    """Run the updates of this block together. `decays` is L2 decay that no gradient holds yet."""
    builder = _Merging(current_builder(), decays)
    with building(builder):
        yield
    builder.flush()
