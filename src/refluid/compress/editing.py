"""Rewriting a block in order, with the values of the variables that this adds."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from refluid.ir import Block, Operator, Spec, Variable, VarType
from refluid.ir.attributes import complete
from refluid.ops.support import torch_dtype
from refluid.values import Scope


class Editor:
    """Goes through a block's operators. What is added goes before or after the one in hand."""

    def __init__(self, block: Block, scope: Scope, device: torch.device, is_test: bool) -> None:
        self.block, self.scope, self.device, self.is_test = block, scope, device, is_test
        self._after: list[Operator] = []
        self._current: Operator | None = None

    def __iter__(self) -> Iterator[Operator]:
        given, self.block.ops = self.block.ops, []
        rest = iter(given)
        try:
            for self._current in rest:
                try:
                    yield self._current
                finally:
                    self.block.ops += [self._current, *self._after]
                    self._after = []
        finally:
            self.block.ops += rest
            self.block.program.touch()

    def add(
        self,
        kind: str,
        inputs: Mapping[str, Variable | Sequence[Variable]],
        outputs: Mapping[str, Variable],
        after: bool = False,
        **attrs: Any,
    ) -> None:
        """Add an operator, with the user's line of the one in hand."""
        read, written = (
            {slot: [v.name for v in ([x] if isinstance(x, Variable) else x)] for slot, x in side}
            for side in (inputs.items(), outputs.items())
        )
        source = self._current.source if self._current else None
        op = Operator(self.block, kind, read, written, {}, source=source)
        op.attrs = complete(op.definition, attrs)
        (self._after if after else self.block.ops).append(op)

    def temporary(self, name: str, spec: Spec) -> Variable:
        """A new variable. A name that is taken gets a number."""
        names = itertools.chain([name], (f"{name}.{n}" for n in itertools.count(1)))
        free = next(each for each in names if self.block.find(each) is None)
        return Variable(self.block, name=free, spec=spec)

    def stored(self, name: str, value: torch.Tensor) -> Variable:
        """A persistable variable that holds `value`."""
        self.scope.write(name, value.to(self.device))
        spec = Spec.of(value.shape, str(value.dtype).removeprefix("torch."))
        return Variable(self.block.program.global_block(), name=name, spec=spec, persistable=True)

    def state(self, name: str, first: float, dtype: VarType, size: int = 1) -> Variable:
        """A persistable vector that training updates.

        A program for testing keeps what the scope has under that name, which may have been learnt.
        """
        value = self.scope.read(name) if self.is_test else None
        if not isinstance(value, torch.Tensor) or value.numel() != size:
            value = torch.full([size], first, dtype=torch_dtype(dtype))
        return self.stored(name, value.reshape(size))
