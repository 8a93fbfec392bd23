"""Lowering a block: its operators in order, over what each variable holds at that point."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from refluid.errors import MissingValueError, RefluidError, UnsupportedError
from refluid.export.graph import Sym, constant
from refluid.export.table import LOWERINGS
from refluid.ir import AnyOp, Block, Operator, Spec
from refluid.ir.attributes import complete, refuse_unknown
from refluid.ir.boundary import blame
from refluid.ir.dataflow import is_persistable, reads, slice_for
from refluid.ops.context import Run
from refluid.ops.invoke import bind, diagnose
from refluid.values import LoD, Ragged, TensorArray


def spec_of(x: Any) -> Spec | None:
    if not isinstance(x, Sym):
        return None
    return Spec.of((n if isinstance(n, int) else None for n in x.dims or ()), x.dtype, len(x.lod))


def can_fold(definition: AnyOp) -> bool:
    """Whether the kernel, given constants, gives constants."""
    if definition.random or definition.effect or definition.in_place or "op" in definition.context:
        return False
    kinds = [slot.accepts for slot in definition.inputs if slot.accepts]
    on_tensors = all(torch.Tensor in accepts or Ragged in accepts for accepts in kinds)
    return on_tensors and "sub_block" not in definition.attributes


def _leaves(values: Iterable[Any]) -> list[Any]:
    return [
        leaf for x in values for leaf in (x if isinstance(x, list) else [x]) if leaf is not None
    ]


def _is_constant(x: Any) -> bool:
    return isinstance(x, Sym) and x.value is not None and all(map(_is_constant, x.lod))


def _to_torch(x: Any) -> Any:
    if not isinstance(x, Sym):
        return x and [_to_torch(item) for item in x]
    data = torch.from_numpy(np.require(x.value, requirements=["C", "W"]))
    return Ragged(data, LoD(np.asarray(level.value) for level in x.lod)) if x.lod else data


def _from_torch(x: Any) -> Any:
    if isinstance(x, list | tuple) and not isinstance(x, TensorArray):
        return [_from_torch(item) for item in x]
    if isinstance(x, Ragged):
        return _from_torch(x.data).with_lod(*(constant(level, np.int64) for level in x.lod.levels))
    return constant(x.detach().numpy()) if isinstance(x, torch.Tensor) else None


def _folded(definition: AnyOp, given: list[Any], attrs: Mapping[str, Any]) -> list[Any] | None:
    """The results by the kernel itself, unless one is no tensor."""
    tensors = list(map(_to_torch, given))
    try:
        results = _from_torch(bind(definition, attrs)(Run(torch.device("cpu")), tensors))
    except Exception as error:
        raise diagnose(definition, attrs, tensors, error) from None
    return None if None in results else results


def _with_lod(result: Any, source: Any, moves_rows: bool) -> Any:
    if isinstance(result, list):
        return [_with_lod(item, source, moves_rows) for item in result]
    if not (isinstance(result, Sym) and isinstance(source, Sym) and source.lod and result.dims):
        return result
    rows, given = result.dims[0], source.shape[0]
    fits = rows == given or not (moves_rows or (isinstance(rows, int) and isinstance(given, int)))
    return result.with_lod(*source.lod) if fits else result


def apply(
    definition: AnyOp, given: list[Any], attrs: Mapping[str, Any], **context: Any
) -> list[Any]:
    """One result for each computed output slot. `attrs` is complete, and by Paddle's names."""
    if can_fold(definition) and all(map(_is_constant, _leaves(given))):
        results = _folded(definition, given, attrs)
        if results is not None:
            return results
    if definition.type not in LOWERINGS:
        raise UnsupportedError("has no lowering to ONNX")
    lowering = LOWERINGS[definition.type]
    result = lowering(definition, given, attrs, **context)
    results = [result] if len(definition.results) == 1 else list(result or ())
    for at, output in enumerate(definition.results):
        if not definition.makes_lod and isinstance(results[at], Sym):
            results[at] = results[at].with_lod()
        sources = [] if output.lod_from is None else _leaves([given[output.lod_from]])
        source = next(iter(sources), None)
        if isinstance(source, Sym) and source.lod and definition.keeps_lod(source.ndim, attrs):
            results[at] = _with_lod(results[at], source, lowering.moves_rows)
    return results


@dataclasses.dataclass(frozen=True, slots=True)
class Absent:
    """A result that its operator's lowering does not make."""

    type: str
    slot: str


class Scope:
    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = dict(values)
        self.live: set[str] = set()  # What is read after the loop or branch that is being lowered.

    def get(self, name: str) -> Any:
        value = self.values.get(name)
        if isinstance(value, Absent):
            raise UnsupportedError(
                f"needs `{name}`, but the result {value.slot} of {value.type} has no lowering to ONNX"
            )
        return value

    def block(self, block: Block, given: Mapping[str, Any], results: Sequence[str]) -> list[Any]:
        """Lower a sub-block once, and leave this scope as it is."""
        outer = {
            name: x
            for name, x in self.values.items()
            if name not in block.vars or is_persistable(block, name)
        }
        inner = Scope(outer | dict(given))
        inner.lower(slice_for(block.ops, results), results)
        return list(map(inner.get, results))

    def lower(self, ops: Sequence[Operator], results: Iterable[str]) -> None:
        for at, operator in enumerate(ops):
            if operator.sub_blocks:
                self.live = {*results, *(name for later in ops[at + 1 :] for name in reads(later))}
            try:
                self._lower(operator)
            except RefluidError as error:
                inputs = {
                    slot: [(name, spec_of(self.values.get(name))) for name in names]
                    for slot, names in operator.inputs.items()
                }
                raise blame(error, operator.definition, inputs, operator.source) from None

    def _given(self, operator: Operator) -> list[Any]:
        definition, given = operator.definition, []
        for slot in definition.inputs:
            if not slot.accepts:
                continue
            amended = slot.name in definition.amends
            names = operator.output(slot.name) if amended else operator.input(slot.name)
            values = [self.get(name) for name in names]
            needs_tensor = any(kind in slot.accepts for kind in (torch.Tensor, Ragged))
            if None in values and needs_tensor and not (amended or slot.optional):
                raise MissingValueError(
                    f"needs <{slot.parameter}>, which has no value at this point",
                    fix="feed it, or compute it on every path that leads here",
                )
            given.append(values if slot.many else next(iter(values), None))
        return given

    def _lower(self, operator: Operator) -> None:
        definition = operator.definition
        filled = [slot for slot, names in operator.inputs.items() if names]
        refuse_unknown(definition, operator.attrs, filled)
        attrs = complete(definition, operator.attrs)
        results = apply(definition, self._given(operator), attrs, scope=self, operator=operator)
        for slot, result in zip(definition.results, results, strict=True):
            for at, name in enumerate(operator.output(slot.name)):
                value = result[at] if slot.many and result is not None else result
                self.values[name] = Absent(operator.type, slot.name) if value is None else value
