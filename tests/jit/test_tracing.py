import copy
import json
import pathlib

import numpy as np
import onnxruntime
import paddle
import pytest
from click.testing import CliRunner
from paddle import fluid, nn
from paddle.static import InputSpec

from refluid.cli import main
from refluid.errors import ArgumentError, ProgramError

pytestmark = pytest.mark.usefixtures("paddle2_mode")


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2D(2, 4, 3), nn.BatchNorm(4), nn.ReLU(), nn.Dropout())
        self.head = nn.Linear(4, 3)
        self.offset = paddle.to_tensor([1.0, 2.0, 3.0])

    def forward(self, image):
        with paddle.static.amp.fp16_guard():
            x = self.body(image)
        batch, channels, height, width = x.shape
        total = x.reshape([batch, channels, height * width]).sum(-1)
        return self.head((1 / height) * total / width) + self.offset * paddle.to_tensor(2.0)


@pytest.fixture
def saved(tmp_path):
    net = Net()
    net(paddle.randn([2, 2, 5, 5]))
    paddle.jit.save(net, tmp_path / "net", [InputSpec([None, 2, None, None])])
    assert net.training
    net.eval()
    x = paddle.randn([3, 2, 6, 8])
    return str(tmp_path / "net"), x, net(x).numpy()


def assert_close(actual, expected):
    np.testing.assert_allclose(np.asarray(actual), np.asarray(expected), rtol=1e-4, atol=1e-5)


def test_a_saved_layer_reaches_the_predictor(saved):
    prefix, x, expected = saved
    config = paddle.inference.Config(prefix + ".pdmodel", prefix + ".pdiparams")
    predictor = paddle.inference.create_predictor(config)
    predictor.get_input_handle("image").copy_from_cpu(x.numpy())
    predictor.run()
    assert_close(
        predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu(), expected
    )


def test_a_saved_layer_reaches_onnx(saved):
    prefix, x, expected = saved
    assert CliRunner().invoke(main, ["export", prefix, "-o", prefix + ".onnx"]).exit_code == 0
    session = onnxruntime.InferenceSession(prefix + ".onnx")
    assert_close(session.run(None, {"image": x.numpy()})[0], expected)


def test_a_loaded_layer_predicts_trains_and_saves_again(saved):
    prefix, x, expected = saved
    loaded = paddle.jit.load(prefix)
    assert isinstance(loaded, paddle.jit.TranslatedLayer)
    assert_close(loaded(x), expected)
    paddle.jit.save(loaded, prefix + "2")
    assert_close(paddle.jit.load(prefix + "2")(x), expected)
    loaded.train()
    statistics = {p.name: p.numpy() for p in loaded.parameters() if p.name.endswith(".w_1")}
    loaded(x).sum().backward()
    assert sum(p.grad is not None for p in loaded.parameters()) == 6
    ((name, mean),) = statistics.items()
    assert not np.allclose(loaded.state_dict()[name].numpy(), mean)


def test_a_saved_layers_weights_load_as_a_state_dict(saved):
    prefix, x, expected = saved
    net = Net()
    net.set_state_dict(paddle.load(prefix))
    net.eval()
    assert_close(net(x), expected)


def test_a_model_that_paddle_2_saved_loads():
    folder = pathlib.Path(__file__).parents[1] / "fixtures" / "paddle-2.6.2"
    results = paddle.jit.load(folder / "model")(
        np.arange(24, dtype="float32").reshape(2, 3, 4), [2]
    )
    expected = json.loads((folder / "expected.json").read_text())["results"]
    for pair in zip(results, expected, strict=True):
        assert_close(*pair)


def branching(x):
    if x.mean() > 0:
        return x
    return -x


@pytest.mark.parametrize(
    ("function", "line"),
    [
        (branching, "if x.mean() > 0:"),
        (lambda x: x * float(x.sum()), "float(x.sum())"),
        (lambda x: x * x.numpy().max(), "x.numpy().max()"),
        (lambda x: max(x.sum(), x.mean()), "max(x.sum()"),
        (lambda x: [x[i] for i in range(x.shape[0])], "leaves open"),
        (lambda x: x / len(x), "leaves open"),
    ],
)
def test_python_that_needs_a_value_is_refused_with_its_line(function, line, tmp_path):
    static = paddle.jit.to_static(function, [InputSpec([None, 2])])
    for use in (
        lambda: static(paddle.ones([3, 2])),
        lambda: paddle.jit.save(static, tmp_path / "m"),
    ):
        with pytest.raises(ProgramError, match="cannot trace") as caught:
            use()
        assert line in str(caught.value)
    assert paddle.in_dynamic_mode() and not list(tmp_path.iterdir())


def test_cond_and_while_loop_are_traced():
    @paddle.jit.to_static
    def halved(x):
        (x,) = paddle.static.nn.while_loop(lambda x: x.abs() > 1, lambda x: [x / 2], [x])
        return paddle.static.nn.cond(x > 0, lambda: x, lambda: -x)

    assert [halved(paddle.to_tensor(x)).item() for x in (3.0, -5.0)] == [0.75, 0.625]


def test_a_method_is_traced_once_for_each_kind_of_call():
    traced = []

    class Scaled(nn.Layer):
        def __init__(self):
            super().__init__()
            self.gain = self.create_parameter([1], default_initializer=nn.initializer.Constant(2))

        @fluid.dygraph.declarative
        def forward(self, parts, factor=1):
            traced.append(factor)
            with paddle.no_grad():
                quiet = self.gain * 1
            return {"sum": (parts[0] + parts[1]) * self.gain * quiet * factor, "factor": factor}

    net, x = Scaled(), paddle.ones([1])
    results = [net([x, x]), net([x, np.zeros(1, "float32")]), net([x, x], factor=3)]
    assert [(r["sum"].item(), r["factor"]) for r in results] == [(8, 1), (4, 1), (24, 3)]
    assert traced == [1, 3]
    results[0]["sum"].backward()
    assert net.gain.grad.item() == 4
    twin = copy.deepcopy(net)
    twin.gain.set_value(np.ones(1))
    assert (twin([x, x])["sum"].item(), net([x, x])["sum"].item()) == (2, 8)


def test_assignment_and_not_to_static_are_traced():
    @paddle.jit.not_to_static
    def cleared(x):
        y = x * 1
        y[0] = 0.0
        return y

    assert paddle.jit.to_static(lambda x: cleared(x))(paddle.ones([2])).tolist() == [0, 1]


def test_saving_needs_to_know_the_inputs(tmp_path):
    net = paddle.jit.to_static(nn.Linear(2, 1))
    with pytest.raises(ArgumentError, match="input_spec"):
        paddle.jit.save(net, tmp_path / "m")
    x = paddle.ones([4, 2])
    expected = net(x)
    paddle.jit.save(net, tmp_path / "m")
    assert_close(paddle.jit.load(tmp_path / "m")(x), expected)


def test_a_traced_layer_saves_fluids_folder_with_an_open_batch(tmp_path, exe):
    net, x = Net(), paddle.randn([3, 2, 4, 4])
    net.eval()
    expected, traced = fluid.dygraph.TracedLayer.trace(net, [x])
    traced.save_inference_model(tmp_path, feed=[0], fetch=[0])
    paddle.enable_static()
    program, feeds, fetches = fluid.io.load_inference_model(tmp_path, exe)
    assert feeds == ["feed_0"]
    assert_close(exe.run(program, {"feed_0": x.numpy()[:2]}, fetches)[0], expected.numpy()[:2])


def test_a_declarative_function_adds_to_the_program_in_static_mode(exe):
    paddle.enable_static()
    x = fluid.data("x", [2])
    y = fluid.dygraph.declarative(lambda x: x * 2)(x)
    assert exe.run(feed={"x": np.ones(2, "float32")}, fetch_list=[y])[0].tolist() == [2, 2]
    with pytest.raises(ProgramError, match="control flow"):
        fluid.dygraph.declarative(branching)(x)


def test_a_traced_layer_refuses_control_flow_and_keeps_a_batch_size_that_python_needs():
    class Applied(nn.Layer):
        def __init__(self, function):
            super().__init__()
            self.forward = function

    x = paddle.ones([4, 2])
    with pytest.raises(ProgramError, match="control flow"):
        fluid.dygraph.TracedLayer.trace(Applied(branching), [x])
    _, traced = fluid.dygraph.TracedLayer.trace(Applied(lambda x: x / len(x)), [x])
    assert traced.program.global_block().var("feed_0").shape == [4, 2]
    assert_close(traced([x])[0], np.full((4, 2), 0.25))


def test_a_buffer_that_forward_replaces_moves_on_in_each_call(tmp_path):
    class Counting(nn.Layer):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", paddle.zeros([1]))

        def forward(self, x):
            self.calls = self.calls + 1
            return x * self.calls

    net, x = paddle.jit.to_static(Counting()), paddle.ones([1])
    assert [net(x).item() for _ in range(3)] == [1, 2, 3]
    paddle.jit.save(net, tmp_path / "m")
    assert net.state_dict()["calls"].item() == 3


def test_a_function_without_weights_uses_open_sizes(tmp_path):
    def enlarged(x):
        y = nn.functional.interpolate(nn.functional.max_pool2d(x, 2), size=x.shape[2:])
        return (y + paddle.ones(x.shape))[:, :, : x.shape[2] // 2]

    paddle.jit.save(enlarged, tmp_path / "m", [InputSpec([None, 2, None, None])])
    x = paddle.randn([1, 2, 6, 8])
    assert_close(paddle.jit.load(tmp_path / "m")(x), enlarged(x))
