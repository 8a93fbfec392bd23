"""Layers of click-through models."""

from collections.abc import Mapping

from refluid.build.initializers import Constant
from refluid.build.names import skip_unnamed
from refluid.build.parameters import AttrLike, ParamAttr, weight
from refluid.build.support import Activation, activate, layer_name
from refluid.build.windows import channel_count
from refluid.ir import Variable, emit, emit_all
from refluid.ops.nn import clicks as ops

__all__ = ["continuous_value_model", "data_norm", "filter_by_instag"]

# Each parameter of data_norm, the key of `param_attr` that sets its first value, and the default.
_SUMS = [
    ("batch_size", "batch_size", 1e4),
    ("batch_sum", "batch_sum", 0.0),
    ("batch_square_sum", "batch_square", 1e4),
]
_AFFINE = [("scale_w", "scale_w", 1.0), ("bias", "bias", 0.0)]


def data_norm(
    input: Variable,
    act: Activation = None,
    epsilon: float = 1e-05,
    param_attr: AttrLike = None,
    data_layout: str = "NCHW",
    in_place: bool = False,
    name: str | None = None,
    moving_mean_name: str | None = None,
    moving_variance_name: str | None = None,
    do_model_average_for_mean_and_var: bool = True,
    slot_dim: int = -1,
    sync_stats: bool = False,
    summary_decay_rate: float = 0.9999999,
    enable_scale_and_shift: bool = False,
) -> Variable:
    """Normalize features by a stored count, sum and sum of squares.

    As on Fluid's CPU, a batch's own three sums are given as those parameters' gradients.
    """
    layer, width = layer_name("data_norm", name), channel_count(input, data_layout, "data_norm")
    starts = param_attr if isinstance(param_attr, Mapping) else {}
    parameters = []
    for part, key, default in _SUMS + _AFFINE * enable_scale_and_shift:
        attr = ParamAttr(f"{name or 'dn'}.{part}", Constant(starts.get(key, default)))
        parameters.append(weight(layer, attr, [width], input.dtype))
    skip_unnamed(3 - in_place)
    y = emit(
        ops.data_norm,
        input,
        *parameters,
        epsilon=epsilon,
        slot_dim=slot_dim,
        enable_scale_and_shift=enable_scale_and_shift,
        name=layer,
        into=input if in_place else None,
    )
    return activate(y, act, layer)


def continuous_value_model(input: Variable, cvm: Variable, use_cvm: bool = True) -> Variable:
    """Turn the first two columns, shows and clicks, into log(shows) and log(rate), or drop them."""
    skip_unnamed(1)
    return emit(ops.cvm, input, cvm, use_cvm=use_cvm)


def filter_by_instag(
    ins: Variable, ins_tag: Variable, filter_tag: Variable, is_lod: bool, out_val_if_empty: int = 0
) -> list[Variable]:
    """The samples that have a tag of `filter_tag`, and their weights: 1, or 0 for a filler row."""
    given = ins, ins_tag, filter_tag
    return emit_all(ops.filter_by_instag, *given, is_lod=is_lod, out_val_if_empty=out_val_if_empty)[
        :2
    ]
