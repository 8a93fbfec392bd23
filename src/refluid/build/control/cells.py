"""Recurrent cells, and running one over padded sequences. Inputs and states may be nests."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from refluid.build import math, tensor
from refluid.build.control.immediate import or_at_once
from refluid.build.control.steps import StaticRNN
from refluid.build.control.units import BasicGRUUnit, BasicLSTMUnit, Squash
from refluid.build.parameters import AttrLike
from refluid.build.structures import (
    children,
    copy_nest,
    flatten,
    map_structure,
    pack_sequence_as,
    rebuilt,
    require_alike,
)
from refluid.ir import DTypeLike, Variable, VarType

__all__ = ["GRUCell", "LSTMCell", "RNNCell", "birnn", "rnn"]

Advance: TypeAlias = Callable[[Any, Variable | None, Any], tuple[Any, Any]]


class RNNCell:
    """One step of a recurrence. A subclass defines `call`, and `state_shape` for default states."""

    def call(self, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, Any]:
        """Give the step's outputs and the next states."""
        raise NotImplementedError(f"{type(self).__name__} must define call(inputs, states)")

    def __call__(self, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, Any]:
        return self.call(inputs, states, **kwargs)

    @property
    def state_shape(self) -> Any:
        """The shape of one row of the state, or a nest of such shapes."""
        raise NotImplementedError(
            f"{type(self).__name__} must define state_shape, or be given its initial states"
        )

    @property
    def state_dtype(self) -> Any:
        """The element type of the state, or a nest of them."""
        return "float32"

    def get_initial_states(
        self,
        batch_ref: Any,
        shape: Any = None,
        dtype: Any = "float32",
        init_value: float = 0,
        batch_dim_idx: int = 0,
    ) -> Any:
        """States filled with `init_value`, with the batch size of `batch_ref`."""
        reference = flatten(batch_ref)[0]
        dtypes = flatten(self.state_dtype if dtype is None else dtype)

        def filled(shapes: Any) -> Any:
            if isinstance(shapes, dict) or not all(isinstance(size, int) for size in shapes):
                return rebuilt(shapes, [filled(child) for child in children(shapes)])
            sizes = list(shapes) if shapes[0] == -1 else [-1, *shapes]
            element = dtypes.pop(0) if len(dtypes) > 1 else dtypes[0]
            return tensor.fill_constant_batch_size_like(
                reference, sizes, element, init_value, batch_dim_idx
            )

        return filled(self.state_shape if shape is None else shape)


class GRUCell(RNNCell):
    """A gated recurrent unit. Its state is its output."""

    def __init__(
        self,
        hidden_size: int,
        param_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        gate_activation: Squash = None,
        activation: Squash = None,
        dtype: DTypeLike = "float32",
        name: str = "GRUCell",
    ) -> None:
        self.hidden_size = hidden_size
        self.gru_unit = BasicGRUUnit(
            name, hidden_size, param_attr, bias_attr, gate_activation, activation, dtype
        )

    def call(self, inputs: Variable, states: Variable, **kwargs: Any) -> tuple[Variable, Variable]:
        hidden = self.gru_unit(inputs, states, **kwargs)
        return hidden, hidden

    @property
    def state_shape(self) -> Any:
        return [self.hidden_size]


class LSTMCell(RNNCell):
    """A long short-term memory unit. Its states are [hidden, cell]."""

    def __init__(
        self,
        hidden_size: int,
        param_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        gate_activation: Squash = None,
        activation: Squash = None,
        forget_bias: float = 1.0,
        dtype: DTypeLike = "float32",
        name: str = "LSTMCell",
    ) -> None:
        self.hidden_size = hidden_size
        self.lstm_unit = BasicLSTMUnit(
            name,
            hidden_size,
            param_attr,
            bias_attr,
            gate_activation,
            activation,
            forget_bias,
            dtype,
        )

    def call(
        self, inputs: Variable, states: Sequence[Variable], **kwargs: Any
    ) -> tuple[Variable, list[Variable]]:
        hidden, cell = self.lstm_unit(inputs, *states, **kwargs)
        return hidden, [hidden, cell]

    @property
    def state_shape(self) -> Any:
        return [[self.hidden_size], [self.hidden_size]]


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


def rnn(
    cell: RNNCell,
    inputs: Any,
    initial_states: Any = None,
    sequence_length: Variable | None = None,
    time_major: bool = False,
    is_reverse: bool = False,
    **kwargs: Any,
) -> tuple[Any, Any]:
    """Run `cell` over inputs of [batch, steps, ...], and give all outputs and the last states.

    A state stops changing where `sequence_length` says that its sequence has ended.
    """
    if initial_states is None:
        initial_states = cell.get_initial_states(batch_ref=inputs, batch_dim_idx=int(time_major))
    for state in flatten(initial_states):
        state.stop_gradient = False
    inputs, mask = inputs if time_major else swap_batch_and_time(inputs), None
    if sequence_length is not None:
        mask = step_mask(flatten(inputs)[0], sequence_length, flatten(initial_states)[0].dtype)
    if is_reverse:
        inputs, mask = _reverse_time(inputs), None if mask is None else _reverse_time(mask)

    def advance(step: Any, real: Variable | None, states: Any) -> tuple[Any, Any]:
        outputs, next_states = cell(step, copy_nest(states), **kwargs)
        require_alike(states, next_states, "the states that a cell takes and gives")
        return outputs, next_states if real is None else blend(real, next_states, states)

    outputs, last_states = _scan(advance, inputs, mask, initial_states)
    outputs = _reverse_time(outputs) if is_reverse else outputs
    return outputs if time_major else swap_batch_and_time(outputs), last_states


def birnn(
    cell_fw: RNNCell,
    cell_bw: RNNCell,
    inputs: Any,
    initial_states: Sequence[Any] | None = None,
    sequence_length: Variable | None = None,
    time_major: bool = False,
    **kwargs: Any,
) -> tuple[Any, tuple[Any, Any]]:
    """Run one cell forwards and one backwards: their outputs joined, and the last states of each."""
    starts = initial_states or (None, None)
    (ahead, last), (behind, first) = (
        rnn(cell, inputs, start, sequence_length, time_major, is_reverse, **kwargs)
        for cell, start, is_reverse in zip((cell_fw, cell_bw), starts, (False, True), strict=True)
    )
    return map_structure(lambda *both: tensor.concat(both, -1), ahead, behind), (last, first)
