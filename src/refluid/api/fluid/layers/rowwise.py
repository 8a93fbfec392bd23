"""Branches that each row of a batch takes by itself."""

import contextlib
from collections.abc import Iterator

from refluid.build.control import blocks
from refluid.build.control.branches import ConditionalBlock, export
from refluid.errors import ProgramError
from refluid.ir import Block, Variable, emit, emit_all
from refluid.ops.control import masks

__all__ = ["IfElse", "merge_lod_tensor", "split_lod_tensor"]

_GUARD = "ifelse.true_block()` or `with ifelse.false_block()"


def split_lod_tensor(input: Variable, mask: Variable, level: int = 0) -> tuple[Variable, Variable]:
    """The rows, or the sequences at `level`, where `mask` is true; and the others."""
    chosen, rest = emit_all(masks.split_lod_tensor, input, mask, level=level)
    return chosen, rest


def merge_lod_tensor(
    in_true: Variable, in_false: Variable, x: Variable, mask: Variable, level: int = 0
) -> Variable:
    """Undo `split_lod_tensor(x, mask, level)`."""
    return emit(masks.merge_lod_tensor, x, mask, in_true, in_false, level=level)


class IfElse:
    """Sends each row to one of two blocks by `cond`, of shape [rows, 1], and merges their outputs."""

    def __init__(self, cond: Variable, name: str | None = None) -> None:
        self.cond = blocks.require_variable(cond, "the condition of an IfElse")
        self._body: Block | None = None
        self._side = True
        self._halves: dict[str, tuple[Variable, Variable]] = {}
        self._outputs: dict[bool, list[Variable]] = {True: [], False: []}

    @contextlib.contextmanager
    def _block(self, side: bool) -> Iterator[None]:
        if self._body is not None:
            raise ProgramError("one block of an IfElse is opened inside the other")
        with ConditionalBlock([self.cond]).block() as self._body:
            self._side = side
            yield
        self._body = None

    def true_block(self) -> contextlib.AbstractContextManager[None]:
        return self._block(True)

    def false_block(self) -> contextlib.AbstractContextManager[None]:
        return self._block(False)

    def input(self, x: Variable) -> Variable:
        """The rows of `x` that take this block."""
        body = blocks.require_open(self._body, "IfElse.input", _GUARD)
        if blocks.require_variable(x, "an input of IfElse").name not in self._halves:
            with blocks.outside(body):
                self._halves[x.name] = split_lod_tensor(x, self.cond)
        return self._halves[x.name][not self._side]

    def output(self, *outs: Variable) -> None:
        """Give results, with one row for each row that took this block."""
        body = blocks.require_open(self._body, "IfElse.output", _GUARD)
        self._outputs[self._side] += [export(body, out) for out in outs]

    def __call__(self) -> list[Variable]:
        """The outputs, with their rows in the batch's order."""
        if_true, if_false = self._outputs[True], self._outputs[False]
        if self._body is not None or not (if_true or if_false):
            raise ProgramError(
                "this IfElse has no outputs yet",
                fix="call ifelse.output in its blocks, and ifelse() after them",
            )
        if not (if_true and if_false):
            return if_true or if_false
        if len(if_true) != len(if_false):
            raise ProgramError(
                f"the true block has {len(if_true)} outputs, but the false block {len(if_false)}"
            )
        pairs = zip(if_true, if_false, strict=True)
        return [merge_lod_tensor(one, other, self.cond, self.cond) for one, other in pairs]
