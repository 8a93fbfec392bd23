"""The updates of a step happen all together, or not at all.

Updates are in place, so only a copy can undo one. An ordinary step needs none: all that can fail
has run before its first update, and signals wait until after its last.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import torch

from refluid.ir import FLOATS, Operator, Spec
from refluid.ir.dataflow import reads, walk, writes
from refluid.ops.autodiff import backward
from refluid.ops.support import spec_of
from refluid.values import Scope

# What optimizers, clipping and logging are built from, beside updates and pointwise operators.
_TAKE_ANY_VALUES = frozenset(
    {"conditional_block", "select_input", "print", "fused_pointwise", "where", "sum", "mean"}
    | {"reduce_sum", "reduce_mean", "reduce_max", "reduce_min", "reduce_any", "reduce_all"}
    | {
        "squared_l2_norm",
        "clip_by_norm",
        "clip_by_global_norm",
        "merge_selected_rows",
        "get_tensor_from_selected_rows",
    }
    | {"fill_zeros_like", "fill_any_like", "check_finite_and_unscale", "update_loss_scaling"}
)
_DIVISIONS = frozenset({"elementwise_div", "elementwise_floordiv", "elementwise_mod"})


def _may_fail(op: Operator, calls_python: bool) -> bool:
    """Whether `op` could fail on inputs of the shapes and dtypes that it has run on before."""
    definition = op.definition
    if definition.in_place or op.type in _TAKE_ANY_VALUES:
        return False
    if op.type == backward.type:
        return calls_python
    if op.type in _DIVISIONS:
        return op.block.resolve(op.inputs["Y"][0]).dtype not in FLOATS
    return definition.effect or (bool(reads(op)) and not definition.pointwise)


def _risky_length(ops: Sequence[Operator], calls_python: bool) -> int:
    """How many of `ops` there are up to the last that may fail after an update."""
    length, has_updated = 0, False
    for index, outer in enumerate(ops):
        for op in walk([outer]):
            if op.type in ("while", "recurrent"):  # Its second turn comes after its first.
                has_updated |= bool(_updated([op]))
            if has_updated and _may_fail(op, calls_python):
                length = index + 1
            has_updated |= op.definition.in_place
    return length


def _updated(ops: Iterable[Operator]) -> set[str]:
    return {name for op in walk(ops) if op.definition.in_place for name in writes(op)}


def _declared_inputs(ops: Sequence[Operator]) -> dict[str, Spec]:
    """What `ops` take from before them, less gradients, which have their parameters' shapes."""
    inputs: dict[str, Spec] = {}
    written: set[str] = set()
    for op in ops:
        for name in () if op.type == backward.type else reads(op):
            variable = op.block.find(name)
            if variable is not None and name not in written and name not in op.input("Grad"):
                inputs[name] = variable.spec
        written.update(writes(op))
    return inputs


class Risk:
    """Which of a plan's operators, from its first update on, can fail, and what to copy for that."""

    def __init__(self, ops: Sequence[Operator], calls_python: bool) -> None:
        length = _risky_length(ops, calls_python)
        self._usual = length, _updated(ops[:length])
        self.everything = len(ops), _updated(ops)
        self._declared = _declared_inputs(ops)
        self._proven: list[Any] | None = None

    def signature(self, values: Mapping[str, Any]) -> list[Any]:
        """The shapes and dtypes that the operators are about to be given."""
        found = map(values.get, self._declared)
        return [(v.shape, v.dtype) if v.__class__ is torch.Tensor else None for v in found]

    def extent(self, values: Mapping[str, Any], signature: list[Any]) -> tuple[int, set[str]]:
        """The number of operators that must run with a way back, and the variables they update.

        Shapes are safe if they are the declared ones, or if a step has succeeded with them.
        """
        if signature == self._proven or all(
            spec_of(values[name]) == declared.with_lod_level(0)
            for name, declared in self._declared.items()
            if isinstance(values.get(name), torch.Tensor)
        ):
            return self._usual
        return self.everything

    def prove(self, signature: list[Any]) -> None:
        """Note that a step has succeeded with these shapes and dtypes."""
        self._proven = signature


class Snapshot:
    """Copies of some of a scope's tensors, which can be put back into the same memory."""

    def __init__(self, scope: Scope, names: Collection[str]) -> None:
        tensors = (scope.read(name) for name in names)
        self._saved = [(t, t.detach().clone()) for t in tensors if isinstance(t, torch.Tensor)]

    def restore(self) -> None:
        for tensor, copy in self._saved:
            tensor.data.copy_(copy.view_as(tensor))
