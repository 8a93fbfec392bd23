"""LSTM and GRU layers, over whole sequences or for one step."""

import warnings

from refluid.errors import ArgumentError, RefluidWarning
from refluid.ir import DTypeLike, Variable, emit, emit_all
from refluid.layers.parameters import AttrLike, bias, weight
from refluid.layers.support import layer_name
from refluid.ops.recurrent import gru as gru_ops
from refluid.ops.recurrent import lstm as lstm_ops

__all__ = ["dynamic_gru", "dynamic_lstm", "dynamic_lstmp", "gru_unit"]


def _lstm_bias(
    layer: str, attr: AttrLike, units: int, peepholes: bool, dtype: DTypeLike
) -> Variable:
    offsets = bias(layer, attr, [1, (7 if peepholes else 4) * units], dtype)
    if offsets is None:
        raise ArgumentError(
            "an LSTM over sequences always has a bias, but `bias_attr` is False",
            fix="to hold it at zero, pass bias_attr=fluid.ParamAttr(trainable=False)",
        )
    return offsets


def dynamic_lstm(
    input: Variable,
    size: int,
    h_0: Variable | None = None,
    c_0: Variable | None = None,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    use_peepholes: bool = True,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    candidate_activation: str = "tanh",
    dtype: DTypeLike = "float32",
    name: str | None = None,
) -> tuple[Variable, Variable]:
    """Hidden and cell states of an LSTM with size / 4 units. `input` is projected to `size` already."""
    name, units = layer_name("lstm", name), size // 4
    hidden, cell = emit_all(
        lstm_ops.lstm,
        input,
        weight(name, param_attr, [units, 4 * units], dtype),
        _lstm_bias(name, bias_attr, units, use_peepholes, dtype),
        h_0,
        c_0,
        use_peepholes=use_peepholes,
        is_reverse=is_reverse,
        gate_activation=gate_activation,
        cell_activation=cell_activation,
        candidate_activation=candidate_activation,
        name=name,
    )
    return hidden, cell


def dynamic_lstmp(
    input: Variable,
    size: int,
    proj_size: int,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    use_peepholes: bool = True,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    candidate_activation: str = "tanh",
    proj_activation: str = "tanh",
    dtype: DTypeLike = "float32",
    name: str | None = None,
    h_0: Variable | None = None,
    c_0: Variable | None = None,
    cell_clip: float | None = None,
    proj_clip: float | None = None,
) -> tuple[Variable, Variable]:
    """`dynamic_lstm` whose hidden state is projected to `proj_size`; gives that and the cell."""
    if min(cell_clip or 0, proj_clip or 0) < 0:
        raise ArgumentError(
            "`cell_clip` and `proj_clip` cannot be negative", fix="pass None for no limit"
        )
    if proj_activation not in ("identity", cell_activation):
        _warn_unused(f"dynamic_lstmp applies cell_activation where {proj_activation=} is asked for")
    name, units = layer_name("lstmp", name), size // 4
    projection, cell = emit_all(
        lstm_ops.lstmp,
        input,
        weight(name, param_attr, [proj_size, 4 * units], dtype),
        weight(name, param_attr, [units, proj_size], dtype),
        _lstm_bias(name, bias_attr, units, use_peepholes, dtype),
        h_0,
        c_0,
        cell_clip=cell_clip,
        proj_clip=proj_clip,
        proj_activation=proj_activation,
        candidate_activation=candidate_activation,
        cell_activation=cell_activation,
        gate_activation=gate_activation,
        is_reverse=is_reverse,
        use_peepholes=use_peepholes,
        name=name,
    )
    return projection, cell


def _warn_unused(what: str) -> None:
    warnings.warn(
        f"{what}, as Fluid did: trained models depend on it", RefluidWarning, stacklevel=3
    )


def dynamic_gru(
    input: Variable,
    size: int,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    candidate_activation: str = "tanh",
    h_0: Variable | None = None,
    origin_mode: bool = False,
) -> Variable:
    """The states of a GRU with `size` units. `input` is projected to 3 * size already.

    The update gate weighs the candidate, or with `origin_mode` the previous state.
    """
    name = layer_name("gru")
    return emit(
        gru_ops.gru,
        input,
        weight(name, param_attr, [size, 3 * size], input.dtype),
        bias(name, bias_attr, [1, 3 * size], input.dtype),
        h_0,
        is_reverse=is_reverse,
        gate_activation=gate_activation,
        activation=candidate_activation,
        origin_mode=origin_mode,
        name=name,
    )


def gru_unit(
    input: Variable,
    hidden: Variable,
    size: int,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    activation: str = "tanh",
    gate_activation: str = "sigmoid",
    origin_mode: bool = False,
) -> tuple[Variable, Variable, Variable]:
    """One step of a GRU with size / 3 units: the new state, the reset old state, and the gates."""
    if (activation, gate_activation) != ("tanh", "sigmoid"):
        _warn_unused("gru_unit applies tanh and sigmoid whatever activations it is given")
    name, units = layer_name("gru_unit"), size // 3
    gates, remembered, state = emit_all(
        gru_ops.gru_unit,
        input,
        hidden,
        weight(name, param_attr, [units, 3 * units], input.dtype),
        bias(name, bias_attr, [1, 3 * units], input.dtype),
        origin_mode=origin_mode,
        name=name,
    )
    return state, remembered, gates
