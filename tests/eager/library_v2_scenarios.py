"""Paddle 2's models, data sets and helpers. Paddle 2.2.2 recorded each scenario's result."""

import functools
import os
import tempfile
import zlib

import numpy as np
import paddle
from fixtures.data_sets import archives, picture, plain
from paddle import nn, text, vision

SCENARIOS = {}


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def real(*shape):
    return paddle.to_tensor(np.random.randn(*shape), "float32", stop_gradient=False)


def filled(layer):
    """With weights that keep the size of what passes through."""
    for key, value in layer.state_dict().items():
        draws = np.random.RandomState(zlib.crc32(key.encode())).uniform(-1, 1, value.shape)
        fan_in = np.prod(value.shape[1:]) if value.ndim == 4 else value.shape[0]
        values = 1 + draws / 4 if value.ndim == 1 else draws * (3 / fan_in) ** 0.5
        value.set_value(values.astype("float32"))
    layer.eval()
    return layer


def network(make, *shape):
    def run():
        net = filled(make())
        keys = [[key, value.shape] for key, value in net.state_dict().items()]
        return [keys, net(real(*shape)).flatten()[:20], paddle.flops(net, list(shape))]

    run.__module__ = __name__
    return run


models, FEATURES = vision.models, {"num_classes": 0, "with_pool": False}
SCENARIOS["lenet"] = network(models.LeNet, 1, 1, 28, 28)
SCENARIOS["vgg"] = network(lambda: models.vgg11(batch_norm=True, **FEATURES), 1, 3, 32, 32)
SCENARIOS["mobilenet_v1"] = network(
    lambda: models.mobilenet_v1(False, 0.25, num_classes=3), 1, 3, 64, 64
)
SCENARIOS["mobilenet_v2"] = network(
    lambda: models.mobilenet_v2(False, 0.3, num_classes=3), 1, 3, 64, 64
)


@scenario
def flops_of_a_layer_of_ones_own():
    def count(layer, inputs, output):
        layer.total_ops += 3 * int(output.numel())

    net = nn.Sequential(nn.Conv2D(4, 6, 3, groups=2), nn.Tanh(), nn.LeakyReLU(), nn.AvgPool2D(2))
    return paddle.flops(net, [2, 4, 6, 6], {nn.Tanh: count}, True)


@scenario
def layers_of_detectors():
    x, count = real(1, 8, 5, 5), paddle.to_tensor([1], "int32")
    box = paddle.to_tensor([[0.5, 1.0, 3.0, 4.0]])
    deformable = filled(vision.ops.DeformConv2D(8, 2, 3, stride=2, groups=2))
    pools = vision.ops.RoIAlign(2, 0.9), vision.ops.RoIPool(2), vision.ops.PSRoIPool(2)
    return [deformable(x, real(1, 18, 2, 2)), [pool(x, box, count) for pool in pools]]


@scenario
def viterbi_decoder():
    return text.ViterbiDecoder(real(4, 4))(real(2, 3, 4), paddle.to_tensor([3, 2]))


@scenario
def short_time_transforms():
    x, window = real(2, 30), paddle.to_tensor(np.hanning(8)[1:-1], "float32")
    results = []
    for options in (
        {},
        {"normalized": True, "onesided": False},
        {"win_length": 6, "window": window},
    ):
        spectra = paddle.signal.stft(x, 8, **options)
        back = paddle.signal.istft(spectra * spectra, 8, length=25, **options)
        results += [spectra.real(), spectra.imag(), back]
    spectra = paddle.signal.stft(x[0], 8, 3, center=False)
    spectra.abs().sum().backward()
    return [results, x.grad, paddle.signal.istft(spectra, 8, 3, center=False)]


@scenario
def turning_a_tensor():
    x, rotate = real(2, 5, 7), vision.transforms.rotate
    return [
        rotate(x, 25),
        rotate(x, 70, "bilinear", True),
        rotate(x, 20, "bilinear", True, (2, 1), 3),
    ]


def trained(wrap):
    layer, x = filled(nn.Linear(3, 2)), real(4, 3)
    inner = paddle.optimizer.SGD(0.05, parameters=layer.parameters())
    outer, steps = wrap(inner, layer)
    history = []
    for _ in range(7):
        layer(x).square().mean().backward()
        for optimizer in steps:
            optimizer.step()
        outer.clear_grad()
        history.append(layer.weight.numpy().copy())
    return layer, outer, history


@scenario
def look_ahead():
    def wrap(inner, layer):
        outer = paddle.incubate.LookAhead(inner, 0.3, 3)
        return outer, [outer]

    return trained(wrap)[2]


@scenario
def model_average():
    def wrap(inner, layer):
        outer = paddle.incubate.ModelAverage(0.5, layer.parameters(), 2, 4)
        return outer, [inner, outer]

    layer, average, _ = trained(wrap)
    with average.apply():
        mean = layer.weight.numpy().copy()
    return [mean, layer.weight]


@scenario
def rate_on_a_plateau():
    model = paddle.Model(nn.Linear(1, 1))
    model.prepare(paddle.optimizer.SGD(1.0, parameters=model.parameters()))
    callback = paddle.callbacks.ReduceLROnPlateau("loss", 0.5, 2, 0, cooldown=2, min_lr=0.2)
    callback.set_model(model)
    rates = []
    for loss in (5, 4, 4, 4, 4, 4, 4, 3, 4, 4, 4, 4, 4, 4, 4):
        callback.on_eval_end({"loss": [loss]})
        rates.append(model._optimizer.get_lr())
    return rates


def with_files(read):
    @functools.wraps(read)
    def run():
        with tempfile.TemporaryDirectory() as folder:

            def file(name, content=None):
                path = os.path.join(folder, name)
                os.makedirs(os.path.dirname(path), exist_ok=True)
                with open(path, "wb") as out:
                    out.write(content or archives()[name])
                return path

            return [[len(data), plain([np.array(x) for x in data[0]])] for data in read(file)]

    return scenario(run)


@with_files
def pictures(file):
    sets = vision.datasets
    digits = file("train-images-idx3-ubyte.gz"), file("train-labels-idx1-ubyte.gz")
    flowers = file("102flowers.tgz"), file("imagelabels.mat"), file("setid.mat")
    for backend in ("pil", "cv2"):
        yield sets.MNIST(*digits, backend=backend)
        yield sets.FashionMNIST(*digits, transform=vision.transforms.Transpose(), backend=backend)
        yield sets.Cifar10(file("cifar-10-python.tar.gz"), "test", backend=backend)
        yield sets.Cifar100(file("cifar-100-python.tar.gz"), backend=backend)
        yield sets.Flowers(*flowers, "test", backend=backend)
        yield sets.VOC2012(file("VOCtrainval_11-May-2012.tar"), "valid", backend=backend)
    file("tree/b/notes.txt", b"no picture")
    file("tree/b/1.png", picture((1, 2, 3)))
    root = os.path.dirname(os.path.dirname(file("tree/a/2.JPG", picture((7, 8, 9)))))
    yield sets.DatasetFolder(root)
    yield sets.ImageFolder(root, transform=vision.transforms.CenterCrop(2))


@with_files
def texts(file):
    yield text.UCIHousing(file("housing.data"), "test")
    yield text.Imdb(file("aclImdb_v1.tar.gz"), "test", 1)
    yield text.Imikolov(file("simple-examples.tgz"), "NGRAM", 3, min_word_freq=3)
    yield text.Movielens(file("ml-1m.zip"))
    yield text.WMT14(file("wmt14.tgz"), dict_size=4)
    dicts = [file(name + "Dict.txt") for name in ("word", "verb", "target")]
    yield text.Conll05st(file("conll05st-tests.tar.gz"), *dicts, dicts[0])
