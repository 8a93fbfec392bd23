"""The one recurrent scan: a cell run over padded sequences. Inputs and states may be nests."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from refluid.build import math, tensor
from refluid.build.control.immediate import or_at_once
from refluid.build.control.steps import StaticRNN
from refluid.build.structures import (
    children,
    copy_nest,
    flatten,
    is_sequence,
    map_structure,
    pack_sequence_as,
    rebuilt,
    require_alike,
)
from refluid.ir import DTypeLike, Variable, VarType

Cell: TypeAlias = Callable[..., tuple[Any, Any]]  # From a step and states, outputs and states.
Advance: TypeAlias = Callable[[Any, Variable | None, Any], tuple[Any, Any]]


def constant_states(batch_ref: Any, shapes: Any, dtypes: Any, value: float, batch_axis: int) -> Any:
    """For each shape in the nest `shapes`, a state of `value` with the batch size of `batch_ref`."""
    reference, elements = flatten(batch_ref)[0], flatten(dtypes)

    def filled(nest: Any) -> Any:
        if isinstance(nest, dict) or any(map(is_sequence, nest)):
            return rebuilt(nest, [filled(child) for child in children(nest)])
        sizes = list(nest) if nest[0] == -1 else [-1, *nest]
        element = elements.pop(0) if len(elements) > 1 else elements[0]
        return tensor.fill_constant_batch_size_like(reference, sizes, element, value, batch_axis)

    return filled(shapes)


def swap_batch_and_time(nest: Any) -> Any:
    return map_structure(lambda x: tensor.transpose(x, [1, 0, *range(2, x.ndim)]), nest)


def _reverse_time(nest: Any) -> Any:
    return map_structure(lambda x: tensor.reverse(x, [0]), nest)


def step_mask(inputs: Variable, lengths: Variable, dtype: DTypeLike) -> Variable:
    """For inputs of [steps, batch, ...]: 1 at each real step, and 0 in the padding."""
    return tensor.transpose(tensor.sequence_mask(lengths, tensor.shape(inputs)[0], dtype), [1, 0])


def blend(mask: Variable, chosen: Any, otherwise: Any) -> Any:
    """For each pair of leaves: the rows of `chosen` where `mask` is 1, and else of `otherwise`."""

    def rows(one: Variable, other: Variable) -> Variable:
        if one.dtype == VarType.BOOL:
            return tensor.cast(rows(*(tensor.cast(x, "int32") for x in (one, other))), "bool")
        share = mask if mask.dtype == one.dtype else tensor.cast(mask, one.dtype)
        return math.elementwise_mul(one, share, 0) - math.elementwise_mul(other, share - 1, 0)

    return map_structure(rows, chosen, otherwise)


def _scan_at_once(advance: Advance, inputs: Any, mask: Variable | None, states: Any) -> Any:
    outputs = []
    for time, step in enumerate(zip(*map(tensor.unstack, flatten(inputs)), strict=True)):
        real = None if mask is None else mask[time]
        output, states = advance(pack_sequence_as(inputs, step), real, states)
        outputs.append(output)
    return map_structure(lambda *steps: tensor.stack(steps), *outputs), states


@or_at_once(_scan_at_once)
def _scan(advance: Advance, inputs: Any, mask: Variable | None, first_states: Any) -> Any:
    """The outputs of `advance` along the first axis of the inputs, and its last states."""
    loop = StaticRNN()
    with loop.step():
        step = map_structure(loop.step_input, inputs)
        states = map_structure(loop.memory, first_states)
        outputs, next_states = advance(
            step, None if mask is None else loop.step_input(mask), states
        )
        map_structure(loop.update_memory, states, next_states)
        loop.output(*flatten([outputs, next_states]))
    outputs, histories = pack_sequence_as([outputs, next_states], loop.outputs)
    return outputs, map_structure(lambda history: history[-1], histories)


def scan(
    cell: Cell,
    inputs: Any,
    states: Any,
    lengths: Variable | None,
    time_major: bool,
    is_reverse: bool,
    options: Mapping[str, Any],
) -> tuple[Any, Any]:
    """The outputs of all steps, and the last states. A state stops changing at its length."""
    inputs, mask = inputs if time_major else swap_batch_and_time(inputs), None
    if lengths is not None:
        mask = step_mask(flatten(inputs)[0], lengths, flatten(states)[0].dtype)
    if is_reverse:
        inputs, mask = _reverse_time(inputs), None if mask is None else _reverse_time(mask)

    def advance(step: Any, real: Variable | None, before: Any) -> tuple[Any, Any]:
        outputs, after = cell(step, copy_nest(before), **options)
        require_alike(before, after, "the states that a cell takes and gives")
        return outputs, after if real is None else blend(real, after, before)

    outputs, last_states = _scan(advance, inputs, mask, states)
    outputs = _reverse_time(outputs) if is_reverse else outputs
    return outputs if time_major else swap_batch_and_time(outputs), last_states


def both_ways(
    run: Callable[[Any, Any, bool], tuple[Any, Any]], cells: Sequence[Any], states: Any
) -> tuple[Any, tuple[Any, Any]]:
    """`run(cell, states, is_reverse)` each way: the outputs joined, and the last states of each."""
    starts = (None, None) if states is None else states
    (ahead, last), (behind, first) = map(run, cells, starts, (False, True))
    return map_structure(lambda *both: tensor.concat(both, -1), ahead, behind), (last, first)
