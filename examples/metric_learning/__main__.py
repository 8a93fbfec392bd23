"""Trains image embeddings with ArcMargin and with triplet loss, then quantizes them to int8."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import paddle
import paddle.fluid as fluid
from matplotlib.figure import Figure as Picture
from numpy.typing import NDArray
from sklearn.neighbors import NearestNeighbors

from examples.common import Figure, batches, conclude, make_parser, parse_flags
from examples.common.commands import run_refluid
from examples.common.imperative import fit
from examples.metric_learning import data
from examples.metric_learning.nets import ArcMarginLoss, Embedder, TripletLoss

LOSSES = ("arcmargin", "triplet")


def train(flags: Namespace, name: str, training: data.Images, model: Path) -> None:
    with fluid.dygraph.guard(), fluid.unique_name.guard():
        paddle.seed(flags.seed)
        net, classes = Embedder(), int(training.labels.max()) + 1
        criterion = ArcMarginLoss(classes) if name == "arcmargin" else TripletLoss()

        def batch_loss(rng: np.random.Generator) -> paddle.Tensor:
            pixels, labels = training.balanced_batch(rng)
            return criterion(net(paddle.to_tensor(pixels)), paddle.to_tensor(labels))

        fit(flags, name, paddle.nn.LayerList([net, criterion]), batch_loss, rate=5e-3)
        image = paddle.static.InputSpec([None, *training.pixels.shape[1:]], name="image")
        paddle.jit.save(net, str(model), [image])


def embed(model: Path, pixels: NDArray[np.float32]) -> NDArray[np.float32]:
    """The predictor takes both a saved Layer and an ONNX file."""
    predictor = paddle.inference.create_predictor(paddle.inference.Config(str(model)))
    image = predictor.get_input_handle("image")
    output, vectors = predictor.get_output_handle(predictor.get_output_names()[0]), []
    for chosen in batches(len(pixels), 64):
        image.copy_from_cpu(pixels[chosen])
        predictor.run()
        vectors.append(output.copy_to_cpu())
    return np.concatenate(vectors)


def nearest_others(vectors: NDArray[np.float32]) -> NDArray[np.intp]:
    search = NearestNeighbors(n_neighbors=1).fit(vectors.reshape(len(vectors), -1))
    return np.asarray(search.kneighbors(return_distance=False)[:, 0])


def draw(pixels: NDArray[np.float32], found: dict[str, NDArray[np.intp]], file: Path) -> None:
    """The first held-out images, and under each the image that every method finds for it."""
    rows = {"query": np.arange(len(pixels)), **found}
    picture = Picture(figsize=(10, 0.8 * len(rows)), layout="constrained")
    for place, (name, indices) in enumerate(rows.items(), 1):
        axes = picture.add_subplot(len(rows), 1, place, xticks=[], yticks=[])
        axes.imshow(np.concatenate(pixels[indices[:12]], axis=2).transpose(1, 2, 0))
        axes.set_ylabel(name, rotation=0, ha="right", va="center")
    picture.savefig(file, bbox_inches="tight")


def main(argv: Sequence[str] | None = None) -> None:
    layout = "train.tsv and test.tsv (path, label)"
    parser = make_parser("metric_learning", __doc__, steps=400, data=layout)
    parser.add_argument("--losses", nargs="+", choices=LOSSES, default=LOSSES, help="to train with")
    parser.add_argument("--size", type=int, default=16, help="images are resized to this square")
    flags = parse_flags(parser, argv)

    folder = flags.data or data.generate(
        flags.out / "data", 60 if flags.quick else None, flags.seed
    )
    training = data.read(folder / "train.tsv", flags.size, flags.encoding)
    pixels, labels = data.read(folder / "test.tsv", flags.size, flags.encoding)
    calibration = flags.out / "calibration.npz"
    np.savez(
        calibration, image=np.random.default_rng(flags.seed).permutation(training.pixels)[:100]
    )

    found: dict[str, NDArray[np.intp]] = {}

    def recall(method: str, vectors: NDArray[np.float32]) -> float:
        found[method] = nearest_others(vectors)
        return float(np.mean(labels[found[method]] == labels))

    title = f"recall@1 among {len(labels)} held-out images"
    figures = [Figure(f"raw pixels, {title}", recall("raw pixels", pixels))]
    for name in flags.losses:
        model, int8 = flags.out / "export" / name, flags.out / "export" / f"{name}.int8.onnx"
        train(flags, name, training, model)
        # With 7-bit weights, the file is also right on processors that lack VNNI.
        run_refluid("quantize", model, "--calibration", calibration, "--reduce-range", "-o", int8)
        exact = recall(name, embed(model, pixels))
        rounded = recall(f"{name} in int8", embed(int8, pixels))
        figures.append(Figure(f"{name}, {title}", exact, at_least=0.95))
        figures.append(Figure(f"{name} in int8, {title}", rounded, at_least=exact - 0.01))
    draw(pixels, found, flags.out / "neighbours.png")
    conclude(flags, *figures)


if __name__ == "__main__":
    main()
