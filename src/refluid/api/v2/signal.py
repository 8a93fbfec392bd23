"""`paddle.signal`: the short-time Fourier transform."""

from refluid.api.common import checked as _checked
from refluid.api.v2 import fft, tensor
from refluid.api.v2.nn import functional as F
from refluid.api.v2.nn.functional.support import chosen
from refluid.build.functions.support import as_type, sizes
from refluid.errors import ArgumentError, ShapeError
from refluid.ir import Variable, VarType, emit, in_dygraph_mode, show_shape
from refluid.ops.math import spectra as ops

__all__ = ["frame", "istft", "overlap_add", "stft"]

_LEAST_OVERLAP = 1e-11


def frame(
    x: Variable, frame_length: int, hop_length: int, axis: int = -1, name: str | None = None
) -> Variable:
    """Cut a signal into frames that start `hop_length` apart.

    [..., samples] gives [..., frame_length, frames]. With an `axis` of 0, [samples, ...] gives
    [frames, frame_length, ...].
    """
    return emit(
        ops.frame, x, frame_length=frame_length, hop_length=hop_length, axis=axis, name=name
    )


def overlap_add(x: Variable, hop_length: int, axis: int = -1, name: str | None = None) -> Variable:
    """Add up frames that start `hop_length` apart. They are laid out as `frame` gives them."""
    return emit(ops.overlap_add, x, hop_length=hop_length, axis=axis, name=name)


def _window(window: Variable | None, length: int | None, n_fft: int, dtype: VarType) -> Variable:
    """As a column of `n_fft`, with zeros on both sides."""
    length = n_fft if length is None else length
    if not 0 < length <= n_fft:
        raise ArgumentError(f"`win_length` must be from 1 to n_fft, {n_fft}, but it is {length}")
    window = tensor.ones([length], dtype) if window is None else window
    if list(window.shape) != [length]:
        raise ShapeError(
            f"the window must be [{length}], but it is {show_shape(window.spec.shape)}",
            fix="pass its length as `win_length`",
        )
    before = (n_fft - length) // 2
    padded = F.pad(window, [before, n_fft - length - before]) if length < n_fft else window
    return tensor.unsqueeze(padded if tensor.is_complex(padded) else as_type(padded, dtype), 1)


def _times(frames: Variable, window: Variable) -> Variable:
    dtype = window.dtype if tensor.is_complex(window) else frames.dtype
    return as_type(frames, dtype) * as_type(window, dtype)


def stft(
    x: Variable,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Variable | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool = True,
    name: str | None = None,
) -> Variable:
    """The spectrum of each frame: y[k, t] = Σⱼ window[j] · x[t · hop + j] · exp(-2πi · j · k / n_fft).

    Args:
        x: [samples] or [batch, samples].
        n_fft: the length of a frame.
        hop_length: the step between frames, by default n_fft // 4.
        win_length: the length of `window`, by default n_fft.
        window: the weights of a frame's samples, by default ones.
        center: pad both ends by n_fft // 2, so that frame t is centred on sample t · hop.
        pad_mode: "reflect" or "constant".
        normalized: divide by √n_fft.
        onesided: give only the n_fft // 2 + 1 terms that describe a real signal.

    Returns:
        Complex, [..., frequencies, frames].
    """
    if x.ndim not in (1, 2):
        raise ShapeError(
            f"stft needs [samples] or [batch, samples], not {show_shape(x.spec.shape)}"
        )
    signal = tensor.unsqueeze(x, 0) if x.ndim == 1 else x
    if center:
        mode = chosen(pad_mode, ("reflect", "constant"), "pad_mode")
        padded = F.pad(tensor.unsqueeze(signal, 1), [n_fft // 2] * 2, mode, data_format="NCL")
        signal = tensor.squeeze(padded, 1)
    frames = frame(signal, n_fft, n_fft // 4 if hop_length is None else hop_length)
    frames = _times(frames, _window(window, win_length, n_fft, ops.REAL_OF.get(x.dtype, x.dtype)))
    if onesided and tensor.is_complex(frames):
        raise ArgumentError("a complex signal has no one-sided spectrum", fix="pass onesided=False")
    transform = fft.rfft if onesided else fft.fft
    spectra = transform(frames, axis=1, norm="ortho" if normalized else "backward", name=name)
    return tensor.squeeze(spectra, 0) if x.ndim == 1 else spectra


def istft(
    x: Variable,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Variable | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool = True,
    length: int | None = None,
    return_complex: bool = False,
    name: str | None = None,
) -> Variable:
    """The signal whose `stft` is nearest to x: Σₜ window · frameₜ / Σₜ window², overlapping.

    Args:
        x: complex, [frequencies, frames] or [batch, frequencies, frames].
        n_fft, hop_length, win_length, window, center, normalized, onesided: as given to `stft`.
        length: how many samples to give at most, by default all but the padding.
        return_complex: the signal is complex. This needs onesided=False.

    Returns:
        [..., samples].
    """
    terms = n_fft // 2 + 1 if onesided else n_fft
    if x.ndim not in (2, 3) or x.spec.shape[-2] not in (terms, None) or not tensor.is_complex(x):
        raise ShapeError(
            f"istft needs complex spectra of [..., {terms}, frames], but it is given {x.spec}",
            fix="pass the `n_fft` and `onesided` that stft had",
        )
    if return_complex and onesided:
        raise ArgumentError("a complex signal has no one-sided spectrum", fix="pass onesided=False")
    hop, norm = (
        n_fft // 4 if hop_length is None else hop_length,
        "ortho" if normalized else "backward",
    )
    weights = _window(window, win_length, n_fft, ops.REAL_OF[x.dtype])
    frames = (fft.ifft if return_complex else fft.irfft)(x, n_fft, -2, norm)
    start = n_fft // 2 if center else 0
    kept = slice(start, -start or None) if length is None else slice(start, start + length)
    signal = overlap_add(_times(frames, weights), hop)[..., kept]
    envelope = overlap_add(tensor.tile(weights * weights, [1, sizes(x)[-1]]), hop)[kept]
    if in_dygraph_mode() and float(tensor.min(tensor.abs(envelope))) < _LEAST_OVERLAP:
        raise ArgumentError(
            "istft cannot restore a sample at which every window is zero",
            fix="take a smaller `hop_length`, or a window whose ends are not zero",
        )
    return signal / as_type(envelope, signal.dtype)


_checked.check_operands(globals())
