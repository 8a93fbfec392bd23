"""GRUs over sequences with a LoD, and one step of a GRU.

The gates come in the order update, reset, candidate.
"""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from refluid.ir import FLOATS, Spec
from refluid.ops.define import operator
from refluid.ops.recurrent.gates import (
    ACTIVATIONS,
    Act,
    first_state,
    fits_loop,
    hidden_size,
    matrices,
)
from refluid.ops.sequence.layout import scan
from refluid.values import Ragged


def _cell(
    weight: Tensor, gate: str, propose: str, origin_mode: bool
) -> Callable[[Tensor, Tensor], tuple[Tensor, Tensor, Tensor, Tensor]]:
    size, (gating, proposing) = len(weight), matrices(weight)

    def step(rows: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        gates = ACTIVATIONS[gate](rows[:, : 2 * size].addmm(hidden, gating))
        update, reset = gates.chunk(2, 1)
        remembered = reset * hidden
        new = ACTIVATIONS[propose](rows[:, 2 * size :].addmm(remembered, proposing))
        hidden = new.lerp(hidden, update) if origin_mode else hidden.lerp(new, update)
        return hidden, remembered, gates, new

    return step


@operator(
    outputs="Hidden ~BatchGate ~BatchResetHiddenPrev ~BatchHidden", dtypes=FLOATS, inert="is_test"
)
def gru(
    input: Ragged,
    weight: Tensor,
    bias: Tensor | None = None,
    h0: Tensor | None = None,
    *,
    activation: Act = "tanh",
    gate_activation: Act = "sigmoid",
    is_reverse: bool = False,
    origin_mode: bool = False,
) -> Ragged:
    usual = gate_activation == "sigmoid" and activation in ("tanh", "relu")
    if usual and fits_loop(input, weight, 3, bias, h0):
        from refluid.kernels.sequence import gru as _gru

        shape, form = (
            (3, len(weight)),
            _gru.Form(-1.0 if origin_mode else 1.0, activation == "relu"),
        )
        offsets = weight.new_zeros(shape) if bias is None else bias.reshape(shape)
        return input.with_data(_gru.gru(input, weight, offsets, h0, is_reverse, form))
    first = first_state(h0, input, len(weight), "h0")
    step = _cell(weight, gate_activation, activation, origin_mode)
    rows = input if bias is None else input.with_data(input.data + bias)
    (hidden,) = scan(lambda *given: step(*given)[:1], rows, [first], is_reverse)
    return input.with_data(hidden)


@gru.shape_rule
def _gru_shape(input: Spec, weight: Spec, *, h0: Spec | None) -> Spec:
    return input.with_dim(1, hidden_size(input, weight, 3, h0=h0))


@operator(outputs="Gate ResetHiddenPrev Hidden", dtypes=FLOATS, lod=None)
def gru_unit(
    input: Tensor,
    hidden_prev: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    activation: Literal[0, 1, 2, 3] = 2,
    gate_activation: Literal[0, 1, 2, 3] = 1,
    origin_mode: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    names = list(ACTIVATIONS)
    step = _cell(weight, names[gate_activation], names[activation], origin_mode)
    hidden, remembered, gates, new = step(input if bias is None else input + bias, hidden_prev)
    return torch.cat([gates, new], 1), remembered, hidden


@gru_unit.shape_rule
def _gru_unit_shape(input: Spec, hidden_prev: Spec, weight: Spec) -> tuple[Spec, Spec, Spec]:
    state = input.with_dim(1, hidden_size(input, weight, 3, hidden_prev=hidden_prev))
    return input, state, state
