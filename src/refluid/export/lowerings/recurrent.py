"""LSTMs and GRUs: ONNX's own where they fit, and a Scan of the cell where they do not."""

from collections.abc import Callable, Sequence

import numpy as np

from refluid.export.bodies import scan
from refluid.export.graph import Sym, constant, op, several
from refluid.export.lowerings.activation import activate
from refluid.export.lowerings.sequence import reversed_rows
from refluid.export.sequences import is_one_sequence, lengths, like, offsets_of, padded, unpadded
from refluid.export.support import concat, fixed, full, pad, reshape, transpose
from refluid.export.table import lowers
from refluid.ops.recurrent.gates import ACTIVATIONS

_NATIVE = {"sigmoid": "Sigmoid", "tanh": "Tanh", "relu": "Relu"}


def reordered(x: Sym, order: Sequence[int]) -> Sym:
    """The parts of the first axis in another order."""
    size = fixed(x.shape[0], "the number of units") // len(order)
    return x[constant((np.array(order)[:, None] * size + np.arange(size)).ravel())]


def _native(
    kind: str, x: Sym, weights: Sequence[Sym | None], reverse: bool, **attrs: object
) -> Sym:
    """`weights` are ONNX's W, R and B, then its first states and peepholes, for one direction."""
    offsets = offsets_of(x, "input")
    w, r, b, *rest = (weight and weight[None] for weight in weights)
    assert r is not None
    counts = None if is_one_sequence(offsets, x.shape[0]) else lengths(offsets).to(np.int32)
    y = several(
        1,
        kind,
        *(padded(x, time_first=True), w, r, b, counts, *rest),
        hidden_size=r.shape[2],
        direction="reverse" if reverse else "forward",
        **attrs,
    )[0]
    return like(unpadded(op.Squeeze(y, [1]), offsets, time_first=True), x)


def _stepped(
    cell: Callable[..., Sequence[Sym]],
    x: Sym,
    first: Sequence[tuple[Sym | None, int]],
    reverse: bool,
) -> list[Sym]:
    """Each row's states. `first` has each state's first value, if it is not zeros, and its width."""
    offsets = offsets_of(x, "input")

    def turned(rows: Sym) -> Sym:
        return like(rows[reversed_rows(offsets)] if reverse else rows, x)

    steps = padded(turned(x), time_first=True)
    states = [given or full([steps.size(1), width], 0, x.dtype) for given, width in first]
    history = scan(lambda *values: (after := cell(*values), after), [steps], states).history
    return [turned(unpadded(each, offsets, time_first=True)) for each in history]


def _projected(x: Sym, projection: Sym | None) -> Sym:
    return like(x @ projection, x) if projection else x


def _input_weight(projection: Sym | None, weight: Sym) -> Sym:
    """ONNX's cells project their input; Fluid's take it projected."""
    width = fixed(weight.shape[1], "the number of units")
    return (
        transpose(projection, 1, 0) if projection else constant(np.eye(width, dtype=weight.dtype))
    )


def _clipped(x: Sym, limit: float) -> Sym:
    return op.Clip(x, -limit, limit) if limit > 0 else x


def _lstm_cell(
    weight: Sym, bias: Sym, peepholes: bool, acts: Sequence[str], clip: float = 0.0
) -> Callable[[Sym, Sym, Sym], tuple[Sym, Sym]]:
    gate, squash, propose = acts
    width, bias = fixed(weight.shape[1], "the number of units"), reshape(bias, -1)

    def step(rows: Sym, hidden: Sym, cell: Sym) -> tuple[Sym, Sym]:
        def gated(x: Sym, state: Sym, peep: int) -> Sym:
            peeped = x + state * reshape(bias[width:], 3, -1)[peep] if peepholes else x
            return activate(peeped, gate)

        new, input_gate, forget_gate, output_gate = several(
            4, "Split", hidden @ weight + rows + bias[:width], axis=1
        )
        cell = activate(new, propose) * gated(input_gate, cell, 0) + cell * gated(
            forget_gate, cell, 1
        )
        cell = _clipped(cell, clip)
        return gated(output_gate, cell, 2) * activate(cell, squash), cell

    return step


@lowers()
def lstm(
    x: Sym,
    weight: Sym,
    bias: Sym,
    h0: Sym | None,
    c0: Sym | None,
    *,
    use_peepholes: bool,
    is_reverse: bool,
    gate_activation: str,
    cell_activation: str,
    candidate_activation: str,
    projection: Sym | None = None,
) -> tuple[Sym, Sym]:
    """`projection` is a matrix that `x` is still to be multiplied by.

    ONNX's LSTM gives only the last cell state, so a graph that reads them all also has the Scan.
    """
    size, acts = (
        fixed(weight.shape[0], "the number of units"),
        (gate_activation, cell_activation, candidate_activation),
    )
    step = _lstm_cell(weight, bias, use_peepholes, acts)
    offsets_of(x, "input")
    hidden, cell = _stepped(step, _projected(x, projection), [(h0, size), (c0, size)], is_reverse)
    if acts == ("sigmoid", "tanh", "tanh") and x.dtype == np.float32:
        order, bias = [1, 3, 2, 0], reshape(bias, -1)
        w, r, b = (
            reordered(each, order)
            for each in (
                _input_weight(projection, weight),
                transpose(weight, 1, 0),
                bias[: 4 * size],
            )
        )
        peeps = reordered(bias[4 * size :], [0, 2, 1]) if use_peepholes else None
        hidden = _native("LSTM", x, [w, r, pad(b, {0: (0, 4 * size)}), h0, c0, peeps], is_reverse)
    return hidden, cell


@lowers()
def lstmp(
    x: Sym,
    weight: Sym,
    proj_weight: Sym,
    bias: Sym,
    h0: Sym | None,
    c0: Sym | None,
    *,
    use_peepholes: bool,
    is_reverse: bool,
    cell_clip: float,
    proj_clip: float,
    gate_activation: str,
    cell_activation: str,
    candidate_activation: str,
    proj_activation: str,
) -> list[Sym]:
    acts = gate_activation, cell_activation, candidate_activation
    advance = _lstm_cell(weight, bias, use_peepholes, acts, cell_clip)
    finish = "" if proj_activation in ("identity", "") else cell_activation

    def step(*given: Sym) -> tuple[Sym, Sym]:
        hidden, cell = advance(*given)
        return _clipped(activate(hidden @ proj_weight, finish), proj_clip), cell

    size, projected = (fixed(n, "the number of units") for n in proj_weight.shape)
    return _stepped(step, x, [(h0, projected), (c0, size)], is_reverse)


@lowers()
def lstm_unit(x: Sym, c_prev: Sym, *, forget_bias: float) -> tuple[Sym, Sym]:
    input_gate, forget_gate, output_gate, new = several(4, "Split", x, axis=1)
    cell = op.Sigmoid(forget_gate + forget_bias) * c_prev + op.Sigmoid(input_gate) * op.Tanh(new)
    return cell, op.Sigmoid(output_gate) * op.Tanh(cell)


def _gru_matrices(weight: Sym) -> tuple[Sym, Sym]:
    size, flat = fixed(weight.shape[0], "the number of units"), reshape(weight, -1)
    return reshape(flat[: 2 * size**2], size, -1), reshape(flat[2 * size**2 :], size, size)


def _gru_step(
    rows: Sym, hidden: Sym, weight: Sym, gate: str, propose: str, origin: bool
) -> list[Sym]:
    gating, proposing = _gru_matrices(weight)
    gates = activate(rows[:, : gating.size(1)] + hidden @ gating, gate)
    update, reset = several(2, "Split", gates, axis=1)
    new = activate(rows[:, gating.size(1) :] + reset * hidden @ proposing, propose)
    start, end = (new, hidden) if origin else (hidden, new)
    return [concat([gates, new], 1), reset * hidden, start + update * (end - start)]


@lowers()
def gru_unit(
    x: Sym,
    hidden: Sym,
    weight: Sym,
    bias: Sym | None,
    *,
    activation: int,
    gate_activation: int,
    origin_mode: bool,
) -> list[Sym]:
    gate, propose = (list(ACTIVATIONS)[number] for number in (gate_activation, activation))
    return _gru_step(x + bias if bias else x, hidden, weight, gate, propose, origin_mode)


@lowers()
def gru(
    x: Sym,
    weight: Sym,
    bias: Sym | None,
    h0: Sym | None,
    *,
    activation: str,
    gate_activation: str,
    is_reverse: bool,
    origin_mode: bool,
    projection: Sym | None = None,
) -> Sym:
    """`projection` is a matrix that `x` is still to be multiplied by."""
    size, acts = fixed(weight.shape[0], "the number of units"), (gate_activation, activation)
    offsets = reshape(bias, -1) if bias else full([3 * size], 0, x.dtype)
    if gate_activation != "sigmoid" or activation not in _NATIVE or x.dtype != np.float32:

        def step(rows: Sym, hidden: Sym) -> list[Sym]:
            return _gru_step(rows + offsets, hidden, weight, *acts, origin_mode)[2:]

        offsets_of(x, "input")
        return _stepped(step, _projected(x, projection), [(h0, size)], is_reverse)[0]
    # ONNX's update gate keeps the old state. Fluid's, unless in origin_mode, takes the new one.
    signs = np.repeat(np.array([1 if origin_mode else -1, 1, 1], x.dtype), size)
    w = _input_weight(projection, weight) * signs[:, None]
    r = transpose(concat(_gru_matrices(weight), 1), 1, 0) * signs[:, None]
    b = pad(offsets * signs, {0: (0, 3 * size)})
    return _native("GRU", x, [w, r, b, h0], is_reverse, activations=[_NATIVE[a] for a in acts])
