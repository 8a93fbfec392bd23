"""Stacked, maybe bidirectional, RNNs over a [steps, batch, features] tensor."""

import math

import numpy as np

from refluid.export.graph import Sym, op, several
from refluid.export.lowerings.recurrent import reordered
from refluid.export.support import concat, decline, reshape, stack, transpose
from refluid.export.table import lowers
from refluid.ops.recurrent.stacked import flat_lstm_shapes

# ONNX's operator, the order in which it wants the gates, and its attributes for one direction.
_STACKED = {
    "LSTM": ("LSTM", [0, 3, 1, 2], None),
    "GRU": ("GRU", [1, 0, 2], None),
    "RNN_TANH": ("RNN", [0], "Tanh"),
    "RNN_RELU": ("RNN", [0], "Relu"),
}


@lowers(ignores="input_size seed")
def rnn(
    x: Sym,
    first: list[Sym],
    weights: list[Sym],
    counts: Sym | None = None,
    *,
    mode: str,
    hidden_size: int,
    num_layers: int,
    is_bidirec: bool,
    dropout_prob: float,
    is_test: bool,
) -> tuple[Sym, list[Sym]]:
    if dropout_prob and num_layers > 1 and not is_test:
        decline("while it drops values, as in training")
    (kind, order, activation), ways = _STACKED[mode], 1 + is_bidirec
    gates, half = [reordered(weight, order) for weight in weights], 2 * ways * num_layers
    steps, ends = counts and reshape(counts.to(np.int32), -1), []
    for layer in range(num_layers):
        mine = range(2 * ways * layer, 2 * ways * (layer + 1), 2)
        w, r = (stack([gates[at + side] for at in mine]) for side in (0, 1))
        b = (
            stack([concat(gates[half + at : half + at + 2]) for at in mine])
            if gates[half:]
            else None
        )
        states = [state[ways * layer : ways * (layer + 1)] for state in first]
        y, *last = several(
            1 + len(first),
            kind,
            *(x, w, r, b, steps, *states),
            hidden_size=hidden_size,
            direction="bidirectional" if is_bidirec else "forward",
            activations=activation and [activation] * ways,
            linear_before_reset=1 if kind == "GRU" else None,
        )
        x = reshape(transpose(y, 0, 2, 1, 3), *x.sizes()[:2], ways * hidden_size)
        ends.append(last)
    last = [concat(column) for column in zip(*ends, strict=True)]
    if steps:  # An empty sequence keeps its first state.
        last = [
            op.Where(steps[:, None] > 0, new, old) for new, old in zip(last, first, strict=True)
        ]
    return x, last


@lowers(ignores="max_len seed")
def cudnn_lstm(
    x: Sym,
    h: Sym,
    c: Sym,
    w: Sym,
    *,
    input_size: int,
    hidden_size: int,
    num_layers: int,
    is_bidirec: bool,
    dropout_prob: float,
    is_test: bool,
) -> list[Sym]:
    parts, start = [], 0
    for shape in flat_lstm_shapes(input_size, hidden_size, num_layers, 1 + is_bidirec):
        parts.append(reshape(reshape(w, -1)[start : start + math.prod(shape)], *shape))
        start += math.prod(shape)
    y, last = rnn(
        *(x, [h, c], parts),
        mode="LSTM",
        hidden_size=hidden_size,
        num_layers=num_layers,
        is_bidirec=is_bidirec,
        dropout_prob=dropout_prob,
        is_test=is_test,
    )
    return [y, *last]
