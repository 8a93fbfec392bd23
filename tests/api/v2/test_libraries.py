"""What Paddle 2.2.2 cannot record on a CPU, held against the mathematics."""

import sys
import types

import numpy as np
import onnxruntime
import paddle
import pytest
import torch
from fixtures.data_sets import archives
from paddle import incubate, nn, static, vision
from paddle.nn import functional as F
from PIL import Image

from refluid.errors import ArgumentError, FileError, RangeError, UnsupportedError

pytestmark = pytest.mark.usefixtures("paddle2_mode")


def close(actual, expected):
    np.testing.assert_allclose(np.array(actual), np.array(expected), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("before", [False, True])
def test_the_fused_encoder_is_the_plain_one(before):
    fused = incubate.nn.FusedTransformerEncoderLayer(8, 2, 6, 0.0, normalize_before=before)
    plain = nn.TransformerEncoderLayer(8, 2, 6, 0.0, normalize_before=before)
    attention, ffn = fused.fused_attn, fused.ffn
    assert isinstance(attention, incubate.nn.FusedMultiHeadAttention)
    assert isinstance(ffn, incubate.nn.FusedFeedForward)
    attention.qkv_bias.set_value(paddle.randn([3, 2, 4]))
    for index, name in enumerate("qkv"):
        projection = getattr(plain.self_attn, f"{name}_proj")
        projection.weight.set_value(attention.qkv_weight[index].reshape([8, 8]).t())
        projection.bias.set_value(attention.qkv_bias[index].flatten())
    plain.self_attn.out_proj.weight.set_value(attention.linear_weight)
    plain.linear1.weight.set_value(ffn._linear1_weight)
    plain.linear2.weight.set_value(ffn._linear2_weight)
    x, mask = paddle.randn([2, 3, 8]), paddle.tril(paddle.ones([2, 2, 3, 3])) > 0
    close(fused(x, mask), plain(x, mask))


def test_masked_softmaxes_and_sparse_attention():
    q, k, v = (paddle.randn([1, 1, 3, 4]) for _ in range(3))
    scores = paddle.matmul(q, k, transpose_y=True) / 2
    causal = incubate.softmax_mask_fuse_upper_triangle(scores)
    close(causal, incubate.softmax_mask_fuse(scores, paddle.triu(paddle.full([3, 3], -1e9), 1)))
    offsets, columns = (paddle.to_tensor([[x]], "int32") for x in ([0, 1, 1, 4], [0, 0, 1, 2, 1]))
    expected = (causal @ v).numpy()
    expected[..., 1, :] = 0  # It sees no key.
    close(F.sparse_attention(q, k, v, offsets, columns), expected)


@pytest.mark.parametrize("count", [2, 6])
def test_sampled_classes_hold_every_label(count):
    label = paddle.to_tensor([7, 1, 7, 4])
    indices, classes = F.class_center_sample(label, 9, count)
    assert indices.tolist() == [2, 0, 2, 1] and classes.tolist()[:3] == [1, 4, 7]
    assert len(set(classes.tolist())) == len(classes) == max(count, 3)


def test_rows_out_of_range_are_named():
    with pytest.raises(RangeError, match="holds 5"):
        incubate.graph_send_recv(paddle.ones([2, 1]), paddle.to_tensor([0]), paddle.to_tensor([5]))


def test_suppression_by_score_and_category():
    boxes = paddle.to_tensor([[0, 0, 4, 4], [0, 0, 4, 5], [6, 6, 8, 8]], "float32")
    scores, kinds = paddle.to_tensor([0.5, 0.9, 0.7]), paddle.to_tensor([0, 1, 1])
    assert vision.ops.nms(boxes).tolist() == [0, 2]
    assert vision.ops.nms(boxes, 0.3, scores).tolist() == [1, 2]
    assert vision.ops.nms(boxes, 0.3, scores, kinds, [0, 1]).tolist() == [1, 2, 0]
    assert vision.ops.nms(boxes, 0.3, scores, kinds, [0, 1, 2], 1).tolist() == [1]


def test_spectra_of_unknown_length_in_a_program():
    paddle.enable_static()
    x, wave = static.data("x", [None]), np.float32([1, 4, 2, 8, 5])
    outputs = [paddle.fft.irfft(paddle.fft.rfft(x, n), n) for n in (3, 8)]
    found = static.Executor().run(feed={"x": wave}, fetch_list=[*outputs, paddle.fft.fftshift(x)])
    for actual, expected in zip(
        found, [wave[:3], [*wave, 0, 0, 0], np.fft.fftshift(wave)], strict=True
    ):
        close(actual, expected)


def test_istft_refuses_windows_that_leave_gaps():
    spectra = paddle.signal.stft(paddle.ones([32]), 8, 8, center=False)
    with pytest.raises(ArgumentError, match="every window is zero"):
        paddle.signal.istft(spectra, 8, 8, 4, center=False)


def test_turning_and_erasing_arrays():
    pixels = np.arange(1, 76, dtype="uint8").reshape(5, 5, 3)
    assert np.array_equal(vision.transforms.rotate(pixels, 90, center=(2, 2)), np.rot90(pixels))
    assert vision.transforms.rotate(pixels, 45, expand=True, fill=9)[0, 0].tolist() == [9, 9, 9]
    assert not vision.transforms.erase(pixels, 1, 2, 2, 3, 0)[1:3, 2:].any() and pixels.all()
    erasing = vision.transforms.RandomErasing(1, (0.16, 0.16), (1, 1))
    for image in pixels, Image.fromarray(pixels), vision.transforms.to_tensor(pixels):
        assert (np.array(erasing(image)) == 0).sum() == 12


def test_reading_pictures(tmp_path):
    path = str(tmp_path / "a.jpg")
    Image.new("RGB", (3, 2), (200, 0, 0)).save(path)
    pixels = np.array(vision.image_load(path))
    content = vision.ops.read_file(path)
    assert np.array_equal(vision.ops.decode_jpeg(content), pixels.transpose(2, 0, 1))
    assert vision.ops.decode_jpeg(content, "gray").shape == [1, 2, 3]
    with pytest.raises(FileError, match="JPEG"):
        vision.ops.decode_jpeg(content[:20])
    vision.set_image_backend("cv2")
    try:
        assert vision.get_image_backend() == "cv2" and vision.image_load(path)[0, 0, 2] > 190
    finally:
        vision.set_image_backend("pil")


def test_a_data_set_says_where_to_put_its_file(tmp_path, monkeypatch):
    monkeypatch.setattr(paddle.dataset.common, "DATA_HOME", str(tmp_path))
    with pytest.raises(FileError, match=r"wmt16.wmt16.tar.gz\n.*get http"):
        paddle.text.WMT16(None, "val", 5, 5, download=False)
    (tmp_path / "wmt16").mkdir()
    (tmp_path / "wmt16" / "wmt16.tar.gz").write_bytes(archives()["wmt16.tar.gz"])
    data = paddle.text.WMT16(None, "val", 5, 5, download=False)
    assert [ids.tolist() for ids in data[0]] == [[0, 4, 2, 1], [0, 4], [4, 1]]
    assert data.get_dict("de", True)[4] == "Katze"


@pytest.mark.parametrize(
    ("name", "weights"),
    [
        ("vgg13", 9404992),
        ("vgg16", 14714688),
        ("vgg19", 20024384),
        ("resnext50_32x4d", 22979904),
        ("resnext50_64x4d", None),
        ("resnext101_32x4d", None),
        ("resnext101_64x4d", 81406272),
        ("resnext152_32x4d", None),
        ("resnext152_64x4d", None),
        ("wide_resnet50_2", 66834240),
        ("wide_resnet101_2", 124837696),
    ],
)
def test_sizes_of_the_larger_models(name, weights):
    """The counts are the published ones, less the classifier. A Program holds no values."""
    paddle.enable_static()
    net = getattr(vision.models, name)(num_classes=0)
    assert isinstance(net, vision.models.VGG | vision.models.ResNet)
    if weights:
        assert sum(np.prod(p.shape) for p in net.parameters() if p.trainable) == weights
    else:
        assert net.layer1[0].conv2.weight.shape == (int(name[-5:-3]) * 4, 4, 3, 3)


def test_pretrained_weights_come_from_the_cache(tmp_path, monkeypatch):
    trained, path = vision.models.MobileNetV1(num_classes=2), str(tmp_path / "weights")
    paddle.save(trained.state_dict(), path)
    monkeypatch.setattr(paddle.utils.download, "get_weights_path_from_url", lambda *_: path)
    close(vision.models.mobilenet_v1(True, num_classes=2).fc.weight, trained.fc.weight)
    with pytest.raises(UnsupportedError, match="knows no weights"):
        vision.models.mobilenet_v2(True, 0.1)
    assert vision.models.MobileNetV2(0.1).last_channel == 1280


def test_onnx_export(tmp_path):
    net, x = nn.Sequential(nn.Linear(3, 2), nn.Tanh()), paddle.randn([4, 3])
    paddle.onnx.export(net, tmp_path / "net", [static.InputSpec([None, 3], name="x")])
    session = onnxruntime.InferenceSession(str(tmp_path / "net.onnx"))
    close(session.run(None, {"x": x.numpy()})[0], net(x))


def test_recompute_draws_the_same_numbers_again():
    x, calls = paddle.to_tensor(np.ones(50, "float32"), stop_gradient=False), []

    def function(x):
        calls.append(x)
        return F.dropout(x).square()

    y = paddle.distributed.fleet.utils.recompute(function, x)
    y.sum().backward()
    close(x.grad, 2 * y)
    assert len(calls) == 2


def test_averaging_optimizers_in_a_program():
    paddle.enable_static()
    w = paddle.create_parameter([1], "float32", default_initializer=nn.initializer.Constant(0))
    loss, exe = w.sum(), static.Executor()
    incubate.LookAhead(paddle.optimizer.SGD(1.0), 0.5, 3).minimize(loss)
    average = incubate.ModelAverage(1.0)
    average.minimize(loss)
    exe.run(static.default_startup_program())
    assert [exe.run(fetch_list=[w])[0].item() for _ in range(4)] == [-1, -2, -2, -3]
    value = static.global_scope().find_var(w.name).get_tensor
    with average.apply(exe):
        close(value(), [-2])
    close(value(), [-3])


def test_visualdl_is_given_each_step(monkeypatch):
    rows = []
    writer = types.SimpleNamespace(
        add_scalar=lambda **row: rows.append(row), close=lambda: rows.append(0)
    )
    monkeypatch.setitem(sys.modules, "visualdl", types.SimpleNamespace(LogWriter=lambda _: writer))
    model = paddle.Model(nn.Linear(1, 1))
    model.prepare(paddle.optimizer.SGD(parameters=model.parameters()), nn.MSELoss())
    data = paddle.io.TensorDataset([paddle.ones([2, 1])] * 2)
    model.fit(data, data, verbose=0, callbacks=paddle.callbacks.VisualDL("log"))
    assert [row and (row["tag"], row["step"]) for row in rows] == [
        ("train/loss", 1),
        ("train/loss", 2),
        ("eval/loss", 0),
        0,
    ]


def test_local_files(tmp_path):
    fs, a, b = paddle.distributed.fleet.utils.LocalFS(), str(tmp_path / "a b"), str(tmp_path / "c")
    fs.mkdirs(a)
    fs.touch(b)
    assert fs.ls_dir(str(tmp_path)) == (["a b"], ["c"])
    for source, overwrite in (b, False), (a, True):
        with pytest.raises(FileExistsError):
            fs.mv(source, a, overwrite)
    fs.mv(b, a, overwrite=True)
    assert fs.is_file(a) and not fs.is_exist(b)


def test_data_sets_of_slots_by_keywords(tmp_path):
    paddle.enable_static()
    (tmp_path / "lines").write_text("1 3\n1 4\n1 5\n")
    x = static.data("x", [None, 1], "int64")
    for data in paddle.distributed.QueueDataset(), paddle.distributed.InMemoryDataset():
        data.init(batch_size=2, thread_num=1, input_type=0, pipe_command="cat", use_var=[x])
        data.set_filelist([tmp_path / "lines"])
        getattr(data, "load_into_memory", list)()
        assert [np.ravel(feed["x"]).tolist() for feed in data.feeds()] == [[3, 4], [5]]


def test_small_utilities():
    shared = paddle.to_tensor([1.0, 2.0])
    assert paddle.utils.dlpack.from_dlpack(paddle.utils.dlpack.to_dlpack(shared)).tolist() == [1, 2]
    with pytest.warns(DeprecationWarning, match="since 2.0. Use other"):
        assert paddle.utils.deprecated("other", "2.0", level=1)(abs)(-1) == 1
    with pytest.raises(TypeError, match="float"):
        paddle.check_shape([2, 1.5], "zeros")
    assert paddle.get_cudnn_version() == torch.backends.cudnn.version()
    assert paddle.device.cuda.device_count() == paddle.device.cuda.memory_allocated() == 0
    assert paddle.device.get_all_custom_device_type() == []


def test_profiling_a_range_of_steps(capsys):
    paddle.enable_static()
    y, exe = paddle.tanh(static.data("x", [1])), static.Executor()
    with paddle.utils.Profiler(options=paddle.utils.ProfilerOptions({"batch_range": [1, 3]})):
        for _ in range(5):
            exe.run(feed={"x": np.float32([1])}, fetch_list=[y])
            paddle.utils.get_profiler().record_step()
    row = next(line for line in capsys.readouterr().out.splitlines() if line.endswith("tanh"))
    assert row.split()[0] == "2"


def test_what_subclasses_read():
    norm, conv = nn.SpectralNorm([4, 3], 1, 2, 1e-6), nn.Conv2D(4, 2, 3, padding="same")
    assert (norm._dim, norm._power_iters, norm._eps, conv._padding_algorithm) == (
        1,
        2,
        1e-6,
        "SAME",
    )
    assert nn.Conv2D(4, 2, 3, padding=1)._updated_padding == [1, 1] and nn.Pad2D(1)._pad == [1] * 4
    assert [a and a.name for a in paddle.ParamAttr._to_attr(["w", False])] == ["w", False]
    assert "negative_slope=0.2" in repr(nn.LeakyReLU(0.2))


@pytest.mark.parametrize("is_static", [False, True])
def test_a_parameter_can_be_left_out_of_clipping(is_static):
    if is_static:
        paddle.enable_static()
    layer = nn.Linear(
        1, 1, paddle.ParamAttr(initializer=nn.initializer.Constant(0), need_clip=False)
    )
    optimizer = paddle.optimizer.SGD(1.0, layer.parameters(), grad_clip=nn.ClipGradByValue(0.5))
    loss = layer(paddle.full([1, 1], 3.0)).sum()
    if not is_static:
        loss.backward()
    optimizer.minimize(loss)
    found = layer.parameters()
    if is_static:
        static.Executor().run(static.default_startup_program())
        found = static.Executor().run(fetch_list=found)
    assert [value.item() for value in found] == [-3, -0.5]


def test_a_hook_changes_only_the_gradient_that_flows_on():
    leaf = paddle.to_tensor([1.0, 1.0], stop_gradient=False)
    first, second = (leaf + 1).split(2)
    second.register_hook(lambda gradient: gradient * 10)
    second.register_hook(lambda gradient: gradient * 0).remove()
    (first + 2 * second).backward()
    assert (leaf.grad.tolist(), second.grad.tolist()) == ([1, 20], [2])


def test_pythons_complex_numbers_take_the_default_precision():
    assert paddle.to_tensor([1j]).dtype == paddle.complex64
    assert paddle.to_tensor(np.array([1j])).dtype == paddle.complex128


def test_a_diagonal_is_filled_from_a_tensor():
    x, y = paddle.zeros([3, 2, 4]), paddle.arange(1.0, 5).reshape([2, 2])
    filled = x.fill_diagonal_tensor(y, -1, 0, 2)
    assert filled.diagonal(-1, 0, 2).tolist() == y.tolist() and filled.sum() == y.sum()


def test_complex_numbers_from_their_parts():
    pairs = paddle.to_tensor([[1.0, 2.0], [3.0, 4.0]])
    assert paddle.as_complex(pairs).tolist() == [1 + 2j, 3 + 4j]
    assert paddle.as_real(paddle.complex(pairs[:, 0], pairs[:, 1])).tolist() == pairs.tolist()


def test_a_programs_state_goes_through_a_file(tmp_path):
    paddle.enable_static()
    layer, program = nn.Linear(2, 1), static.default_main_program()
    static.Executor().run(static.default_startup_program())
    before = np.array(layer.weight.get_value())
    paddle.save(program.state_dict("param"), str(tmp_path / "state"))
    layer.weight.set_value(before + 1)
    program.set_state_dict(paddle.load(str(tmp_path / "state")))
    close(layer.weight.get_value(), before)
    assert program.state_dict("opt") == {}


def test_the_state_for_a_program_has_every_buffer():
    layer = nn.Linear(1, 1)
    layer.register_buffer("count", paddle.zeros([1]), persistable=False)
    assert list(layer.to_static_state_dict()) == ["weight", "bias", "count"]


def test_fluids_optimizer_takes_a_new_rate():
    weight = nn.Linear(1, 1).weight
    optimizer, start = paddle.fluid.optimizer.SGD(1.0, [weight]), weight.item()
    for rate in (1.0, 0.25):
        optimizer.set_lr(rate)
        (loss := weight.sum()).backward()
        optimizer.minimize(loss)
        weight.clear_gradient()
    close(weight.item(), start - 1.25)


def test_a_complex_number_meets_a_real_tensor():
    x = paddle.to_tensor([2.0], "float64")
    assert (1j * x + 0.1j).tolist() == [2.1j] and (x / 2j).dtype == paddle.complex128


def test_an_option_that_is_left_out_is_named():
    with pytest.raises(ArgumentError, match="MaxPool2D cannot be made without `kernel_size`"):
        nn.MaxPool2D(stride=2)


def test_position_sensitive_pooling_takes_a_channel_for_each_bin():
    x = paddle.arange(4, dtype="float32").reshape([1, 4, 1, 1]).tile([1, 1, 4, 4])
    box, count = paddle.to_tensor([[0.0, 0, 3, 3]]), paddle.to_tensor([1], "int32")
    assert vision.ops.psroi_pool(x, box, count, 2).tolist() == [[[[0, 1], [2, 3]]]]


def test_a_job_of_one_worker(monkeypatch):
    monkeypatch.setattr("os.environ", {})
    paddle.distributed.gloo_init_parallel_env(0, 1, "127.0.0.1:0")
    assert paddle.distributed.get_world_size() == 1
    for call, op_type in (paddle.distributed.send, "send_v2"), (paddle.distributed.recv, "recv_v2"):
        with pytest.raises(ArgumentError, match=f"{op_type} needs another"):
            call(paddle.ones([1]), 0)
    paddle.distributed.gloo_release()


def test_callbacks_step_save_and_print(tmp_path, capsys):
    model, schedule = paddle.Model(nn.Linear(1, 1)), paddle.optimizer.lr.ExponentialDecay(1, 0.5)
    model.prepare(paddle.optimizer.SGD(schedule, model.parameters()), nn.MSELoss())
    callbacks = [
        paddle.callbacks.LRScheduler(False, True),
        paddle.callbacks.ModelCheckpoint(1, str(tmp_path)),
        paddle.callbacks.ProgBarLogger(2),
    ]
    model.fit(paddle.io.TensorDataset([paddle.ones([2, 1])] * 2), callbacks=callbacks)
    assert schedule() == 0.5 and (tmp_path / "final.pdparams").exists()
    assert capsys.readouterr().out.count("step") == 1


def test_a_program_and_a_tensor_are_saved(tmp_path):
    paddle.enable_static()
    layer, path = nn.Linear(2, 1), str(tmp_path / "a")
    static.Executor().run(static.default_startup_program())
    static.save(static.default_main_program(), path)
    close(static.load_program_state(path)[layer.weight.name], layer.weight.get_value())
    paddle.save(layer.weight.get_value(), path)
    assert paddle.load(path).shape() == [2, 1]
