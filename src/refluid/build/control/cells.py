"""Fluid's recurrent cells, and the layers that run them over padded sequences."""

from collections.abc import Sequence
from typing import Any

from refluid.build.control.scan import both_ways, constant_states, scan
from refluid.build.control.units import BasicGRUUnit, BasicLSTMUnit, Squash
from refluid.build.parameters import AttrLike
from refluid.build.structures import (
    flatten,
)
from refluid.ir import DTypeLike, Variable

__all__ = ["GRUCell", "LSTMCell", "RNNCell", "birnn", "rnn"]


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
        shapes = self.state_shape if shape is None else shape
        dtypes = self.state_dtype if dtype is None else dtype
        return constant_states(batch_ref, shapes, dtypes, init_value, batch_dim_idx)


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

    Args:
        cell: an RNNCell, which is also given the keywords.
        inputs: a Variable, or a nest of them.
        initial_states: by default zeros.
        sequence_length: [batch].
        time_major: the steps come before the batch.
        is_reverse: go from the last step to the first.
    """
    if initial_states is None:
        initial_states = cell.get_initial_states(batch_ref=inputs, batch_dim_idx=int(time_major))
    for state in flatten(initial_states):
        state.stop_gradient = False
    return scan(cell, inputs, initial_states, sequence_length, time_major, is_reverse, kwargs)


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

    def run(cell: RNNCell, states: Any, is_reverse: bool) -> tuple[Any, Any]:
        return rnn(cell, inputs, states, sequence_length, time_major, is_reverse, **kwargs)

    return both_ways(run, (cell_fw, cell_bw), initial_states)
