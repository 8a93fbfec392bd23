"""Trains a small WaveFlow to turn mel spectrograms into sound, and writes what it sings."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import paddle
import paddle.fluid as fluid
from matplotlib.figure import Figure as Picture
from numpy.typing import NDArray
from paddle.static import InputSpec
from scipy import stats

from examples.common import Figure, conclude, make_parser, parse_flags
from examples.common.imperative import fit
from examples.vocoder import data
from examples.vocoder.nets import WaveFlow

BATCH_SIZE = 8


def train(flags: Namespace, net: WaveFlow, clips: list[data.Clip], model: Path) -> None:
    def batch_loss(rng: np.random.Generator) -> paddle.Tensor:
        wave, mel = data.random_crops(clips, BATCH_SIZE, rng)
        return -net.to_noise(paddle.to_tensor(wave), paddle.to_tensor(mel))[1]

    fit(flags, "waveflow", net, batch_loss, rate=5e-3)
    inputs = [
        InputSpec([None, None], name="noise"),
        InputSpec([None, data.BANDS, None], name="mel"),
    ]
    paddle.jit.save(net, str(model), inputs)


def log_likelihood(net: WaveFlow, clips: list[data.Clip]) -> float:
    with paddle.no_grad():
        each = [net.to_noise(*map(paddle.to_tensor, clip))[1].item() for clip in clips]
    return float(np.average(each, weights=[clip.wave.size for clip in clips]))


def draw(waves: dict[str, NDArray[np.float32]], file: Path) -> None:
    picture = Picture(figsize=(10, 6), layout="constrained")
    for column, (name, wave) in enumerate(waves.items(), 1):
        axes = picture.add_subplot(2, len(waves), column, title=name)
        axes.plot(np.arange(len(wave)) / data.RATE, wave, linewidth=0.3)
        axes = picture.add_subplot(2, len(waves), len(waves) + column, xlabel="frame")
        axes.imshow(data.mel_spectrogram(wave), origin="lower", aspect="auto", vmin=-1, vmax=1)
        axes.set_ylabel("mel band")
    picture.savefig(file)


def main(argv: Sequence[str] | None = None) -> None:
    parser = make_parser("vocoder", __doc__, steps=400, data="train.tsv and test.tsv (path)")
    flags = parse_flags(parser, argv)

    folder = flags.data or data.generate(flags.out / "data", 4 if flags.quick else 80, flags.seed)
    training = data.read(folder / "train.tsv", flags.encoding)
    held_out = data.read(folder / "test.tsv", flags.encoding)
    model = flags.out / "export" / "waveflow"

    with fluid.dygraph.guard(), fluid.unique_name.guard():
        paddle.seed(flags.seed)
        net = WaveFlow()
        before = log_likelihood(net, held_out)
        train(flags, net, training, model)
        after = log_likelihood(net, held_out)

        synthesize = paddle.jit.load(str(model))
        wave, mel = map(paddle.to_tensor, held_out[0])
        with paddle.no_grad():
            error = (synthesize(net.to_noise(wave, mel)[0], mel) - wave).abs().max().item()
            sung = synthesize(paddle.randn(wave.shape), mel)

    waves = {"recorded": held_out[0].wave[0], "synthesized": sung.numpy()[0]}
    for name, samples in waves.items():
        data.write_wave(flags.out / f"{name}.wav", samples)
        print(f"wrote {flags.out / name}.wav")
    draw(waves, flags.out / "waves.png")

    # Learning the loudness alone would beat the untrained flow, so the goal is set above that.
    heard = np.concatenate([clip.wave[0] for clip in held_out])
    gaussian = stats.norm(heard.mean(), heard.std()).logpdf(heard).mean()
    title = f"nats a sample on {len(held_out)} held-out clips"
    conclude(
        flags,
        Figure(f"log-likelihood before training, {title}", before, format=".2f"),
        Figure(f"log-likelihood of the best white noise, {title}", gaussian, format=".2f"),
        Figure(f"log-likelihood after training, {title}", after, gaussian + 1, format=".2f"),
        Figure("wave to noise and back, largest error", error, at_most=1e-4, format=".1e"),
    )


if __name__ == "__main__":
    main()
