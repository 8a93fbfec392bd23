"""Normalization, and dropout at inference."""

from refluid.export.graph import Sym, op
from refluid.export.lowerings.windows import channels_first, in_layout, per_channel
from refluid.export.support import arange, decline, full, pad, reshape, total
from refluid.export.table import lowers


def _or_full(x: Sym | None, like: Sym, value: float) -> Sym:
    return x or full(like.sizes(), value, like.dtype)


def affine(x: Sym, scale: Sym | None, bias: Sym | None, layout: str = "NCHW") -> Sym:
    x = x * per_channel(scale, x, layout) if scale else x
    return x + per_channel(bias, x, layout) if bias else x


@lowers("batch_norm", "sync_batch_norm", "inplace_abn", ignores="momentum momentum_tensor")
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
    trainable_statistics: bool = False,
    activation: str = "",
    alpha: float = 0.0,
) -> tuple[Sym, Sym, Sym]:
    if not (use_global_stats or (is_test and not trainable_statistics)):
        decline("while it learns its statistics, as in training")
    scale, bias = _or_full(scale, average, 1), _or_full(bias, average, 0)
    x = channels_first(image, data_layout)
    y = op.BatchNormalization(x, scale, bias, average, variance, epsilon=epsilon)
    if kind := {"leaky_relu": op.LeakyRelu, "elu": op.Elu}.get(activation):
        y = kind(y, alpha=alpha)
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


@lowers()
def group_norm(
    image: Sym,
    scale: Sym | None,
    bias: Sym | None,
    *,
    groups: int,
    epsilon: float,
    data_layout: str,
) -> Sym:
    x = channels_first(image, data_layout)
    plain = (full([groups], value, x.dtype) for value in (1, 0))
    y = op.InstanceNormalization(reshape(x, x.size(0), groups, -1), *plain, epsilon=epsilon)
    return in_layout(affine(reshape(y, *x.sizes()), scale, bias), data_layout)


@lowers()
def instance_norm(x: Sym, scale: Sym | None, bias: Sym | None, *, epsilon: float) -> Sym:
    scale, bias = scale or full([x.size(1)], 1, x.dtype), bias or full([x.size(1)], 0, x.dtype)
    y = op.InstanceNormalization(x[..., None] if x.ndim == 2 else x, scale, bias, epsilon=epsilon)
    return reshape(y, *x.sizes())


lowers("norm")(lambda x, *, axis, epsilon: x / op.Sqrt(total(x * x, axis, keep=True) + epsilon))
lowers("affine_channel")(lambda x, scale, bias, *, data_layout: affine(x, scale, bias, data_layout))


@lowers()
def lrn(image: Sym, *, n: int, k: float, alpha: float, beta: float, data_format: str) -> Sym:
    x = channels_first(image, data_format)
    if n % 2:
        return in_layout(op.LRN(x, size=n, bias=k, alpha=alpha * n, beta=beta), data_format)
    squares = pad(x * x, {1: ((n - 1) // 2, n // 2)})
    energy = total(squares[:, arange(x.size(1))[:, None] + arange(n)], 2)
    return in_layout(x * op.Pow(energy * alpha + k, -beta), data_format)


@lowers(ignores="epsilon")
def data_norm(
    x: Sym,
    count: Sym,
    sums: Sym,
    squares: Sym,
    scale: Sym | None,
    bias: Sym | None,
    *,
    slot_dim: int,
    enable_scale_and_shift: bool,
) -> Sym:
    y = (x - sums / count) * op.Sqrt(count / squares)
    if not (enable_scale_and_shift and scale and bias):
        return y
    if slot_dim <= 0:
        return y * scale + bias
    shows = x[:, arange(x.size(1)) // slot_dim * slot_dim]
    return op.Where(op.Abs(shows) >= 1e-7, y * scale + bias, 0)
