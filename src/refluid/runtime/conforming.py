"""Which feeds are taken as they are, and which are made to fit their declarations.

`fluid.layers.data` checks nothing, and scripts rely on that: float64 is summed in float64, and a
flat array stays flat. But where the program would fail on a feed's own dtype or rank, or would pair
every sample with every other, the declaration says what is meant. The shape rules decide which,
once for each kind of run.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

import torch

from refluid.errors import RefluidError
from refluid.ir import FLOATS, Block, Operator, Spec, VarType
from refluid.ir.dataflow import overwrites, reads, walk
from refluid.ir.rules import result_specs
from refluid.ops.autodiff import backward
from refluid.ops.support import fluid_dtype, torch_dtype
from refluid.runtime.feeds import Feeds, in_declared_dtype, in_declared_rank, shape_in_declared_rank
from refluid.values import Ragged, dense

# Whether an operator must not be given these values, which differ from their declarations.
_Clashes: TypeAlias = Callable[[Operator, Mapping[str, Spec]], bool]

# Slots that hold whole numbers, whatever `fluid.layers.data` has declared by default.
_COUNTING_SLOTS = frozenset({"Label", "Labels", "Ids", "Index", "Indices", "Length"})


class Conforming(NamedTuple):
    """The feeds that take their declared dtype, and those that gain or lose a last axis of 1."""

    dtype: frozenset[str]
    rank: frozenset[str]

    def applied(self, block: Block, feeds: Feeds) -> Feeds:
        if self.dtype:
            feeds = feeds | {n: in_declared_dtype(block.vars[n], feeds[n]) for n in self.dtype}
        if self.rank:
            feeds = feeds | {n: in_declared_rank(block.vars[n], feeds[n]) for n in self.rank}
        return feeds


def _declared(op: Operator, name: str) -> Spec:
    variable = op.block.find(name)
    return Spec() if variable is None else variable.spec


def _mixes_dtypes(op: Operator, odd: Mapping[str, Spec]) -> bool:
    """Fluid refuses two float types in one operator, where torch would widen the result."""
    others = {_declared(op, name).dtype for name in reads(op) if name not in odd}
    others |= {odd[name].dtype for name in reads(op) if name in odd}
    return any(
        _declared(op, name).dtype in others & FLOATS
        for slot, names in op.inputs.items()
        for name in names
        if name in odd and (odd[name].dtype in FLOATS or slot not in _COUNTING_SLOTS)
    )


def _crosses_batches(op: Operator, odd: Mapping[str, Spec]) -> bool:
    """A row against a column broadcasts to every pair of samples."""
    operands = [*op.input("X"), *op.input("Y")]
    if not op.definition.pointwise or len(operands) != 2:
        return False
    x, y = (_declared(op, name) for name in operands)
    real_x, real_y = (odd.get(name, _declared(op, name)) for name in operands)
    return x.ndim == y.ndim and real_x.ndim != real_y.ndim and 1 not in (x.size, y.size)


def _first_clash(block: Block, fed: Mapping[str, Spec], clashes: _Clashes) -> frozenset[str]:
    """The feeds behind the first operator that cannot take what derives from them as they are."""
    odd, origins = dict(fed), {name: frozenset([name]) for name in fed}
    for op in walk(block.ops):
        if op.sub_blocks or op.type == backward.type:
            continue
        behind = frozenset[str]().union(*(origins[name] for name in reads(op) if name in odd))
        results: dict[str, Spec] = {}
        if behind:
            given = {name: odd.get(name, _declared(op, name)) for name in op.input_arg_names}
            try:
                results = result_specs(op, given)
            except RefluidError:
                return behind
            if clashes(op, odd):
                return behind
        for name in overwrites(op) if op.block is block else ():
            odd.pop(name, None)
        for name, spec in results.items():
            declared = _declared(op, name)
            if (spec.dtype, spec.ndim) != (declared.dtype, declared.ndim):
                odd[name], origins[name] = spec, behind
    return frozenset()


def _clashing(block: Block, fed: Mapping[str, Spec], clashes: _Clashes) -> frozenset[str]:
    """Mending one feed may make another clash with it, so this goes on until none does."""
    left = dict(fed)
    while left and (found := _first_clash(block, left, clashes)):
        left = {name: spec for name, spec in left.items() if name not in found}
    return frozenset(fed.keys() - left.keys())


def _never_kept(fed: torch.dtype, declared: VarType) -> bool:
    """Floats for whole numbers, and narrow integers, which few operators take and all can hold."""
    if declared in FLOATS:
        return not fed.is_floating_point and fed.itemsize < 4
    return fed.is_floating_point or fed.itemsize <= torch_dtype(declared).itemsize


def must_conform(block: Block, feeds: Feeds) -> Conforming:
    """Decide for feeds of these dtypes and ranks."""
    cast: set[str] = set()
    odd_dtypes: dict[str, Spec] = {}
    odd_ranks: dict[str, Spec] = {}
    for name, value in feeds.items():
        variable = block.vars.get(name)
        if variable is None or not isinstance(value, torch.Tensor | Ragged):
            continue
        data, declared = dense(value), variable.spec
        if fluid_dtype(data.dtype) != declared.dtype:
            if _never_kept(data.dtype, declared.dtype):
                cast.add(name)
            else:
                odd_dtypes[name] = declared.with_dtype(fluid_dtype(data.dtype))
        if shape_in_declared_rank(declared, data.shape) != data.shape:
            shorter = data.ndim < declared.ndim
            odd_ranks[name] = declared.with_shape(
                declared.shape[:-1] if shorter else (*declared.shape, 1)
            )
    return Conforming(
        _clashing(block, odd_dtypes, _mixes_dtypes) | cast,
        _clashing(block, odd_ranks, _crosses_batches),
    )
