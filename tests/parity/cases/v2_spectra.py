"""`paddle.fft` and `paddle.signal`. Complex results are compared as their two parts."""

import paddle

from parity import reasons
from parity.case import Case, normal

CUBE, WAVE = normal(3, 4, 5), normal(2, 40)
CASES = {}


def parts(y):
    if "COMPLEX" not in str(y.dtype).upper():
        return y
    imaginary = paddle.imag(y)
    imaginary.stop_gradient = True  # Paddle 2.2 cannot add up two complex gradients.
    return [paddle.real(y), imaginary]


def add(name, spectrum=None, grad=True, **arguments):
    """`spectrum` makes the input complex."""
    module, function = name.split("-")[0].split(".")

    def call(**fed):
        if spectrum:
            fed["x"] = spectrum(fed["x"])
        return parts(getattr(getattr(paddle, module), function)(**fed))

    CASES[name] = Case(call, **arguments).but(
        grad=grad, names=reasons.LATER_NAMES, shapes=reasons.KNOWN_OTHERWISE
    )


def scrambled(x):
    return paddle.fft.fft(x, axis=0)


for kind in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    given = scrambled if kind in ("irfft", "hfft") else None
    add(f"fft.{kind}", given, x=CUBE)
    add(f"fft.{kind}-longer", given, x=CUBE, n=7, axis=1, norm="ortho")
    add(f"fft.{kind}-shorter", given, x=CUBE, n=3, norm="forward")
    add(f"fft.{kind}2", given, x=CUBE)
    add(f"fft.{kind}n", given, x=CUBE)
    add(f"fft.{kind}n-sizes", given, x=CUBE, s=[4, 2], axes=[2, 0])
for kind in ("fft", "ifft"):
    add(f"fft.{kind}-complex", scrambled, x=CUBE)
add("fft.fft-float64", grad=False, x=normal(6, dtype="float64"))
add("fft.fftfreq", n=5, d=0.5)
add("fft.rfftfreq", n=6)
for kind in ("fftshift", "ifftshift"):
    add(f"fft.{kind}", x=CUBE, axes=[0, 1, 2])
    add(f"fft.{kind}-axis", x=CUBE, axes=2)
add("signal.frame", x=WAVE, frame_length=8, hop_length=3)
add("signal.frame-first", x=normal(12, 2), frame_length=4, hop_length=3, axis=0)
add("signal.overlap_add", x=CUBE, hop_length=3)
add("signal.overlap_add-first", x=CUBE, hop_length=2, axis=0)
add("signal.stft", x=WAVE, n_fft=8)
add(
    "signal.stft-options",
    x=WAVE,
    n_fft=8,
    hop_length=3,
    win_length=5,
    pad_mode="constant",
    normalized=True,
)
add("signal.stft-both-sides", x=WAVE, n_fft=8, center=False, onesided=False)
