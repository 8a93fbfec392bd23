"""Normalization, and dropout at inference."""

from refluid.export.graph import Sym, op
from refluid.export.lowerings.windows import channels_first, in_layout, per_channel
from refluid.export.support import decline, full, mean, reshape
from refluid.export.table import lowers


def _or_full(x: Sym | None, like: Sym, value: float) -> Sym:
    return x or full(like.sizes(), value, like.dtype)


def standardized(x: Sym, axes: list[int], epsilon: float) -> Sym:
    centred = x - mean(x, *axes, keep=True)
    return centred / op.Sqrt(mean(centred * centred, *axes, keep=True) + epsilon)


def affine(x: Sym, scale: Sym | None, bias: Sym | None, layout: str = "NCHW") -> Sym:
    x = x * per_channel(scale, x, layout) if scale else x
    return x + per_channel(bias, x, layout) if bias else x


@lowers(ignores="momentum momentum_tensor")
def batch_norm(
    image: Sym,
    scale: Sym | None,
    bias: Sym | None,
    average: Sym,
    variance: Sym,
    *,
    is_test: bool,
    epsilon: float,
    data_layout: str,
    use_global_stats: bool,
    trainable_statistics: bool,
) -> tuple[Sym, Sym, Sym]:
    if not (use_global_stats or (is_test and not trainable_statistics)):
        decline("while it learns its statistics, as in training")
    scale, bias = _or_full(scale, average, 1), _or_full(bias, average, 0)
    x = channels_first(image, data_layout)
    y = op.BatchNormalization(x, scale, bias, average, variance, epsilon=epsilon)
    return in_layout(y, data_layout), average, variance


@lowers()
def layer_norm(
    x: Sym, scale: Sym | None, bias: Sym | None, *, epsilon: float, begin_norm_axis: int
) -> Sym:
    sizes = x.sizes()[begin_norm_axis:]
    scale = reshape(scale, *sizes) if scale else full(sizes, 1, x.dtype)
    bias = bias and reshape(bias, *sizes)
    return op.LayerNormalization(x, scale, bias, axis=begin_norm_axis - x.ndim, epsilon=epsilon)


@lowers(ignores="seed_ seed fix_seed")
def dropout(x: Sym, *, dropout_prob: float, is_test: bool, dropout_implementation: str) -> Sym:
    if dropout_prob and not is_test:
        decline("while it drops values, as in training")
    return x if dropout_implementation == "upscale_in_train" else x * (1 - dropout_prob)
