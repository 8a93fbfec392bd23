"""Functions of Fluid that few scripts call, against the mathematics."""

import json
import signal

import numpy as np
import paddle
import pytest
from numpy.testing import assert_allclose
from parity import store

from refluid import fluid
from refluid.errors import DeviceError, MissingValueError, ProgramError, ShapeError

L = fluid.layers


def started(exe):
    exe.run(fluid.default_startup_program())
    return exe


def weight_and_gradient(slope):
    start = fluid.initializer.Constant(2)
    w = L.create_parameter([2], "float32", attr=fluid.ParamAttr(initializer=start))
    scaled = w * 1.0
    return scaled, L.reduce_sum(scaled * L.assign(np.array(slope, "float32")))


def test_hash_gives_paddles_buckets(exe):
    name = next(name for name in store.table("tensor") if name.startswith("hash"))
    with store.table("tensor")[name].built() as (main, feed, _):
        buckets = L.hash(main.global_block().var("X"), 99991, 2)
        (found,) = exe.run(main, feed, [buckets], return_numpy=False)
    assert np.array_equal(found, store.recording(f"tensor/{name}")["outputs"]["0"])


def test_sequence_erase_shortens_each_sequence(exe):
    ids = fluid.create_lod_tensor(np.array([[1], [2], [1], [3]]), [[3, 1]], fluid.CPUPlace())
    kept = L.sequence_erase(fluid.data("ids", [None, 1], "int64", 1), [1])
    (found,) = exe.run(feed={"ids": ids}, fetch_list=[kept], return_numpy=False)
    assert (np.array(found).ravel().tolist(), found.lod()) == ([2, 3], [[0, 1, 2]])


def test_merging_a_sparse_gradient_adds_its_repeated_rows(exe):
    rows = fluid.embedding(L.assign(np.array([4, 1, 4])), [9, 1], is_sparse=True)
    ((_, gradient),) = fluid.backward.append_backward(L.reduce_sum(rows))
    merged = L.get_tensor_from_selected_rows(L.merge_selected_rows(gradient))
    assert started(exe).run(fetch_list=[merged])[0].tolist() == [[1], [2]]


def test_a_global_initializer_holds_until_it_is_undone(exe):
    x, init = L.ones([1, 3], "float32"), fluid.initializer
    init.set_global_initializer(init.Constant(2), init.Constant(1))
    try:
        inside = L.fc(x, 1)
    finally:
        init.set_global_initializer(None)
    after = L.fc(x, 1)
    found = started(exe).run(fetch_list=[inside, after])
    assert found[0] == 7
    assert abs(found[1]) < 4


def test_init_on_cpu_still_initializes(exe):
    assert not fluid.initializer.force_init_on_cpu()
    with fluid.initializer.init_on_cpu():
        assert fluid.initializer.force_init_on_cpu()
        step = L.create_global_var([1], 3, "float32", True)
    assert started(exe).run(fetch_list=[step]) == [3]


def test_clipping_and_decay_can_be_appended_by_hand(exe):
    pairs = fluid.backward.append_backward(weight_and_gradient([5, -0.5])[1])
    fluid.clip.set_gradient_clip(fluid.clip.GradientClipByValue(1))
    pairs = fluid.clip.append_gradient_clip_ops(pairs)
    pairs = fluid.regularizer.append_regularization_ops(pairs, fluid.regularizer.L2Decay(0.1))
    assert_allclose(started(exe).run(fetch_list=[pairs[0][1]])[0], [1.2, -0.3], 1e-6)


def test_the_error_clip_callback_limits_a_gradient_on_its_way(exe):
    scaled, loss = weight_and_gradient([5, -0.5])
    scaled.error_clip = fluid.clip.ErrorClipByValue(2)
    pairs = fluid.backward.append_backward(loss, callbacks=[fluid.clip.error_clip_callback])
    assert started(exe).run(fetch_list=[pairs[0][1]])[0].tolist() == [2, -0.5]


def test_switches_that_tuned_paddles_engine_change_no_result(exe):
    x, main = fluid.data("x", [None]), fluid.default_main_program()
    middle = x * 2
    last = middle + 1
    fluid.memory_optimize(main)
    fluid.release_memory(main)
    strategy = fluid.ExecutionStrategy()
    strategy.num_threads = 3
    compiled = fluid.CompiledProgram(main).with_data_parallel(exec_strategy=strategy)
    assert exe.run(compiled, {"x": np.ones(1, "float32")}, [middle, last]) == [2, 3]


def test_the_profiler_can_be_started_and_stopped_by_hand(exe, tmp_path, capsys):
    x, feed = fluid.data("x", [1]), {"x": np.ones(1, "float32")}
    out = L.sin(x)
    fluid.profiler.start_profiler("CPU")
    exe.run(feed=feed, fetch_list=[out])
    fluid.profiler.stop_profiler("total", str(tmp_path / "by_hand"))
    with fluid.profiler.cuda_profiler(str(tmp_path / "cuda")):
        exe.run(feed=feed, fetch_list=[out])
    assert "sin" in capsys.readouterr().out
    for name in ("by_hand", "cuda"):
        events = json.loads((tmp_path / name).read_text())["traceEvents"]
        assert [event["name"] for event in events].count("sin") == 1


def test_gpus_are_counted_and_an_absent_one_is_refused(monkeypatch):
    monkeypatch.delenv("FLAGS_selected_gpus", raising=False)
    count = fluid.core.get_cuda_device_count()
    assert fluid.is_compiled_with_cuda() == (count > 0)
    for ask in (fluid.CUDAPlace, fluid.cuda_places):
        with pytest.raises(DeviceError, match="refluid run --cpu"):
            ask(count)


def test_pinned_memory_holds_a_tensor():
    places = [fluid.CUDAPinnedPlace(), *fluid.cuda_pinned_places(2)]
    tensors = [fluid.create_lod_tensor(np.ones((2, 1)), [[2]], place) for place in places]
    assert np.array([np.array(tensor) for tensor in tensors]).sum() == 6


def test_a_tensor_array_can_be_fed(exe):
    array, given = L.create_array("float32"), fluid.LoDTensorArray()
    for value in (3, 4):
        given.append(fluid.create_lod_tensor(np.full((1, 1), value, "float32"), [[1]], exe.place))
    joined, _ = L.tensor_array_to_tensor(array, axis=0)
    assert exe.run(feed={array.name: given}, fetch_list=[joined])[0].tolist() == [[3], [4]]


def test_operators_save_and_load_several_tensors_in_one_file(exe, tmp_path):
    block, attrs = fluid.default_main_program().global_block(), {"file_path": str(tmp_path / "f")}
    saved = [L.fill_constant([n], "float32", n) for n in (1, 2)]
    loaded = [block.create_var(name=f"v{n}", shape=[n], dtype="float32") for n in (1, 2)]
    block.append_op(type="save_combine", inputs={"X": saved}, outputs={}, attrs=attrs)
    block.append_op(type="load_combine", inputs={}, outputs={"Out": loaded}, attrs=attrs)
    assert [found.tolist() for found in exe.run(fetch_list=loaded)] == [[1], [2, 2]]


def test_refluid_takes_no_signals_so_there_are_none_to_give_back():
    before = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    paddle.disable_signal_handler()
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == before


def test_a_static_variable_can_be_set_and_detached(exe):
    w = L.create_parameter([1], "float32")
    (gradient,) = fluid.gradients(w * w.detach(), w)
    with pytest.raises(MissingValueError, match="startup program"):
        w.set_value([3])
    started(exe)
    w.set_value([3])
    assert exe.run(fetch_list=[gradient]) == [3]
    with pytest.raises(ShapeError, match=r"\[1\], not \[2\]"):
        w.set_value([3, 4])
    with pytest.raises(ProgramError, match=r"needs a value, but .* belongs to a Program"):
        w.clear_gradient()
