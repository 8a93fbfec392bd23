"""Recordings on disk, and their mel spectrograms."""

import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import signal
from scipy.io import wavfile

from examples.common import Row, read_list, write_list

RATE = 8000  # Samples in a second.
HOP = 64  # Samples in a frame.
BANDS = 32
CROP = 8  # Frames in a training sample.
FORMANTS = ((730, 1090), (530, 1840), (270, 2290), (570, 840), (300, 870))  # a, e, i, o, u


class Clip(NamedTuple):
    wave: NDArray[np.float32]  # [N, frames * HOP], from -1 to 1
    mel: NDArray[np.float32]  # [N, BANDS, frames]


def random_crops(clips: list[Clip], count: int, rng: np.random.Generator) -> Clip:
    waves, mels = [], []
    for index in rng.integers(len(clips), size=count):
        wave, mel = clips[index]
        start = rng.integers(mel.shape[2] - CROP + 1)
        waves.append(wave[:, start * HOP : (start + CROP) * HOP])
        mels.append(mel[:, :, start : start + CROP])
    return Clip(np.concatenate(waves), np.concatenate(mels))


def generate(folder: Path, count: int, seed: int) -> Path:
    """Sung vowels of one second: the harmonics of a gliding pitch, shaped by two formants."""
    rng, time = np.random.default_rng(seed), np.arange(RATE) / RATE
    harmonics, rows = np.arange(1, 13)[:, None], [(f"waves/{i}.wav",) for i in range(count)]
    (folder / "waves").mkdir(parents=True, exist_ok=True)
    for (path,) in rows:
        pitch = np.geomspace(rng.uniform(150, 300), rng.uniform(150, 300), RATE)
        formants = FORMANTS[rng.integers(len(FORMANTS))]
        gains = sum(1 / (1 + ((harmonics * pitch - peak) / 100) ** 2) for peak in formants)
        voice = (gains * np.sin(2 * np.pi * harmonics * pitch.cumsum() / RATE)).sum(axis=0)
        swell = rng.uniform(0.2, 0.6) * np.sin(np.pi * time * rng.integers(1, 4)) ** 2
        write_wave(folder / path, swell * voice / np.abs(voice).max() + rng.normal(0, 3e-3, RATE))
    write_list(folder / "train.tsv", ["path"], rows[count // 4 :])
    write_list(folder / "test.tsv", ["path"], rows[: count // 4])
    return folder


def write_wave(file: Path, wave: NDArray[np.floating]) -> None:
    wavfile.write(file, RATE, np.round(wave.clip(-1, 1) * 32767).astype("int16"))


def read(file: Path, encoding: str) -> list[Clip]:
    waves = [_read_wave(row) for row in read_list(file, ["path"], encoding)]
    return [Clip(wave[None], mel_spectrogram(wave)[None]) for wave in waves]


def mel_spectrogram(wave: NDArray[np.float32]) -> NDArray[np.float32]:
    """[BANDS, frames], on a log scale of about -1 to 1."""
    hertz, _, spectrum = signal.stft(wave, RATE, nperseg=4 * HOP, noverlap=3 * HOP)
    mels = np.log1p(hertz / 700)
    distances = mels / mels[-1] * (BANDS + 1) - np.arange(1, BANDS + 1)[:, None]
    energy = (1 - np.abs(distances)).clip(min=0) @ np.abs(spectrum[:, : len(wave) // HOP])
    return np.asarray(np.log10(energy + 1e-4) / 1.5 + 1.7, "float32")


def _read_wave(row: Row) -> NDArray[np.float32]:
    """Mono, at RATE, and a whole number of frames."""
    try:
        rate, samples = wavfile.read(row.path())
    except (OSError, ValueError, struct.error) as error:
        raise row.error(f"{row.path()} cannot be read as a WAV file: {error}") from None
    if len(samples) / rate < CROP * HOP / RATE:
        raise row.error(f"{row.path()} is shorter than {CROP * HOP / RATE} seconds")
    if samples.dtype.kind != "f":
        limits = np.iinfo(samples.dtype)
        samples = np.interp(samples, (limits.min, limits.max + 1), (-1, 1))
    wave = signal.resample_poly(samples.reshape(len(samples), -1).mean(axis=1), RATE, rate)
    return np.asarray(wave[: len(wave) // HOP * HOP], "float32")
