"""Trains a classifier of handwritten digits, then prunes, distils and quantizes it."""

import functools
import timeit
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import paddle.fluid as fluid
from numpy.typing import NDArray
from paddle.fluid.contrib.slim import quantization
from paddle.fluid.framework import IrGraph
from sklearn.datasets import load_digits

from examples.common import Figure, conclude, make_parser, parse_flags, training_steps
from examples.compression.nets import Weights, classifier, pruned

WIDE, NARROW = (32, 64, 128), (16, 32, 64)
BATCH_SIZE = 64
TEMPERATURE = 4.0
KINDS = {
    "weight_quantize_type": "channel_wise_abs_max",
    "activation_quantize_type": "moving_average_abs_max",
}


class Samples(NamedTuple):
    images: NDArray[np.float32]
    labels: NDArray[np.int64]


def read_data(flags: Namespace) -> tuple[Samples, Samples]:
    """The training and the test samples. Unless given others, they are scikit-learn's digits."""
    folder = flags.data or flags.out / "data"
    if flags.data is None:
        digits = load_digits()
        images, held_out = digits.images[:, None] / 16, np.arange(len(digits.target)) % 3 == 0
        folder.mkdir(exist_ok=True)
        for name, chosen in {"train": ~held_out, "test": held_out}.items():
            np.savez(folder / f"{name}.npz", images=images[chosen], labels=digits.target[chosen])
    train, test = (
        Samples(file["images"].astype("float32"), file["labels"].astype("int64"))
        for file in (np.load(folder / f"{name}.npz") for name in ("train", "test"))
    )
    return train, test


def as_graph(program: fluid.Program, for_test: bool) -> IrGraph:
    return IrGraph(fluid.core.Graph(program.desc), for_test)


def rounded(program: fluid.Program, for_test: bool) -> fluid.Program:
    """With its products' operands rounded, and the pooling's, so that all before it is int8."""
    graph, scope, place = as_graph(program, for_test), fluid.global_scope(), fluid.CPUPlace()
    quantization.QuantizationTransformPass(scope, place, **KINDS).apply(graph)
    quantization.AddQuantDequantPass(scope, place, quantizable_op_type=["pool2d"]).apply(graph)
    return graph.to_program()


def run_stage(
    flags: Namespace,
    name: str,
    data: Samples,
    widths: Sequence[int],
    start: Weights | None = None,
    taught: NDArray[np.float32] | None = None,
    rate: float | None = None,
    in_int8: bool = False,
) -> Weights:
    """Export one stage's model, and give its weights. It is trained if it has a learning rate.

    taught: the teacher's logits for each sample, which the model learns beside the labels.
    """
    main, startup, scope, exe = fluid.Program(), fluid.Program(), fluid.Scope(), fluid.Executor()
    startup.random_seed, classes, layers = flags.seed, int(data.labels.max()) + 1, fluid.layers
    with fluid.program_guard(main, startup), fluid.unique_name.guard(), fluid.scope_guard(scope):
        logits = classifier(fluid.data("image", [None, *data.images.shape[1:]]), widths, classes)
        test, label = main.clone(for_test=True), fluid.data("label", [None, 1], "int64")
        loss = layers.mean(layers.softmax_with_cross_entropy(logits, label))
        if taught is not None:
            wanted = layers.softmax(fluid.data("taught", [None, classes]) / TEMPERATURE)
            soft = layers.softmax_with_cross_entropy(logits / TEMPERATURE, wanted, soft_label=True)
            loss += layers.mean(soft) * TEMPERATURE**2
        fluid.optimizer.Adam(layers.polynomial_decay(rate or 0.0, flags.steps, 0.0)).minimize(loss)
        exe.run(startup)
        for key, values in (start or {}).items():
            scope.find_var(key).get_tensor().set(values, exe.place)
        if in_int8:
            main, test = rounded(main, for_test=False), rounded(test, for_test=True)
        save, load = (functools.partial(function, main) for function in (fluid.save, fluid.load))
        for rng, show in training_steps(flags, name, save=save, load=load) if rate else ():
            chosen = rng.integers(len(data.labels), size=BATCH_SIZE)
            feed: dict[str, Any] = {
                "image": data.images[chosen],
                "label": data.labels[chosen, None],
            }
            feed |= {} if taught is None else {"taught": taught[chosen]}
            show(loss=exe.run(main, feed, [loss.name])[0].item())
        weights = {
            p.name: np.array(scope.find_var(p.name).get_tensor()) for p in test.all_parameters()
        }
        if in_int8:
            frozen = quantization.QuantizationFreezePass(scope, exe.place).apply(
                as_graph(test, True)
            )
            test = quantization.ConvertToInt8Pass(scope, exe.place).apply(frozen).to_program()
        outputs = [test.global_block().var(logits.name)]
        fluid.io.save_inference_model(flags.out / "export" / name, ["image"], outputs, exe, test)
    return weights


def predict(model: Path, images: NDArray[np.float32]) -> tuple[NDArray[np.float32], float]:
    """The exported model's logits, and the least seconds that the call takes."""
    predictor = fluid.core.create_paddle_predictor(fluid.core.AnalysisConfig(model))
    call = functools.partial(predictor.run, [fluid.core.PaddleTensor(images)])
    return call()[0].as_ndarray(), min(timeit.repeat(call, number=1, repeat=5))


def main(argv: Sequence[str] | None = None) -> None:
    layout = "train.npz and test.npz, each with `images` [N, C, H, W] and `labels` [N]"
    flags = parse_flags(make_parser("compression", __doc__, steps=300, data=layout), argv)
    (train, test), export = read_data(flags), flags.out / "export"
    teacher = run_stage(flags, "trained", train, WIDE, rate=0.005)
    taught = predict(export / "trained", train.images)[0]
    student = run_stage(flags, "pruned", train, NARROW, pruned(teacher, NARROW))
    student = run_stage(flags, "distilled", train, NARROW, student, taught, rate=0.005)
    run_stage(flags, "int8", train, NARROW, student, taught, rate=0.0005, in_int8=True)
    accuracy = {}
    for name in ("trained", "pruned", "distilled", "int8"):
        logits, seconds = predict(export / name, test.images)
        accuracy[name] = float(np.mean(logits.argmax(1) == test.labels))
        size = sum(file.stat().st_size for file in (export / name).iterdir())
        each = seconds / len(test.labels)
        print(f"{name:10} {accuracy[name]:6.1%} {size / 1e3:6.0f} kB {each * 1e6:6.1f} us an image")
    best = max(accuracy["trained"], accuracy["distilled"])
    conclude(
        flags,
        Figure("accuracy in float32", accuracy["trained"], at_least=0.97),
        Figure("accuracy pruned and in int8", accuracy["int8"], at_least=best - 0.01),
    )


if __name__ == "__main__":
    main()
