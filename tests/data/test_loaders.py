import numpy as np
import paddle
import pytest
from paddle import fluid
from paddle.fluid.dataloader import BatchSampler

from refluid.errors import FeedError

CPU = fluid.CPUPlace()


def samples():
    return (([i, i + 0.5], i) for i in range(5))


def arrays():
    for batch in paddle.batch(samples, 2)():
        yield np.array([x for x, _ in batch]), np.array([[y] for _, y in batch])


@pytest.fixture
def inputs():
    return [fluid.data("x", [None, 2]), fluid.data("y", [None, 1], "int64")]


def labels(feed):
    return np.array(feed["y"]).ravel().tolist()


def run_pass(exe, loader, fetch):
    seen = []
    loader.start()
    with pytest.raises(fluid.core.EOFException):
        while True:
            seen.append(exe.run(fetch_list=[fetch])[0].ravel().tolist())
    loader.reset()
    return seen


def test_feeder_gives_declared_types_ranks_and_lod():
    image = fluid.layers.data("image", [1, 2, 2])
    words = fluid.layers.data("words", [1], dtype="int64", lod_level=2)
    feeder = fluid.DataFeeder([image, "words"], CPU)
    feed = feeder.feed([([1, 2, 3, 4], [[1, 2], [3]]), (np.zeros([2, 2]), [[4]])])
    assert (np.array(feed["image"]).dtype, feed["image"].shape()) == ("float32", [2, 1, 2, 2])
    assert np.array(feed[words.name]).tolist() == [[1], [2], [3], [4]]
    assert feed["words"].lod() == [[0, 2, 3], [0, 2, 3, 4]]


def test_feeder_for_several_places(inputs):
    feeder, reader = fluid.DataFeeder(inputs, CPU), paddle.batch(samples, 2)
    assert [[labels(f) for f in step] for step in feeder.decorate_reader(reader, True, 2)()] == [
        [[0, 1], [2, 3]]
    ]
    assert [labels(f) for f in feeder.feed_parallel(list(reader()), 3)] == [[0, 1], [2, 3], [4]]


@pytest.mark.parametrize(
    ("batch", "cause"),
    [
        ([([1, 2],)], "has 1 fields.*`x` and `y`"),
        ([([1, 2], 0), ([1], 0)], r"`x` differ in shape: `\[2\]` and `\[1\]`"),
        ([([1, 2], "cat")], "`y` are not int64"),
        ([([[1, 2, 3]], 0)], r"`x` is declared as \[-1, 2\]"),
    ],
)
def test_feeder_names_the_variable(inputs, batch, cause):
    with pytest.raises(FeedError, match=cause):
        fluid.DataFeeder(inputs, CPU).feed(batch)


@pytest.mark.parametrize(
    "attach",
    [
        lambda loader: loader.set_sample_generator(samples, 2, False, CPU),
        lambda loader: loader.set_sample_list_generator(paddle.batch(samples, 2), CPU),
        lambda loader: loader.set_batch_generator(arrays, CPU),
    ],
)
def test_both_modes_give_the_same_batches_on_every_pass(exe, inputs, attach):
    iterable = attach(fluid.io.DataLoader.from_generator(inputs, 2))
    for _ in range(2):
        assert [labels(feed) for (feed,) in iterable()] == [[0, 1], [2, 3], [4]]
    started = attach(fluid.io.DataLoader.from_generator(inputs, 2, iterable=False))
    total = fluid.layers.reduce_sum(inputs[0])
    for _ in range(2):
        assert run_pass(exe, started, total) == [[3], [11], [8.5]]


@pytest.mark.parametrize(("drop_last", "sizes"), [(True, [2]), (False, [2, 1])])
def test_one_batch_for_each_place(inputs, drop_last, sizes):
    loader = fluid.io.DataLoader.from_generator(inputs, 2, return_list=True, drop_last=drop_last)
    steps = list(loader.set_batch_generator(arrays, fluid.cpu_places(2)))
    assert [len(step) for step in steps] == sizes
    assert np.array(steps[0][1][1]).tolist() == [[2], [3]]


def test_a_reader_may_fill_the_same_array_again(inputs):
    def reused():
        y = np.zeros([1, 1], "int64")
        for y[0, 0] in range(4):
            yield [y]

    loader = fluid.io.PyReader(inputs[1:], 8)
    loader.decorate_batch_generator(reused, CPU)
    assert [labels(feed) for (feed,) in list(loader)] == [[0], [1], [2], [3]]


def test_py_reader_has_fluids_names_and_can_be_reset_midway(exe):
    reader = fluid.layers.py_reader(2, [[-1, 2], [-1, 1]], ["float32", "int64"], name="train")
    x, y = fluid.layers.read_file(reader)
    assert (reader.name, x.name, y.name) == (
        "train_double_buffer",
        "read_file_0.tmp_0",
        "read_file_0.tmp_1",
    )
    assert (x.shape, y.dtype) == ((-1, 2), fluid.core.VarDesc.VarType.INT64)
    reader.decorate_paddle_reader(paddle.batch(samples, 2))
    with pytest.raises(FeedError, match="has not been started"):
        exe.run(fetch_list=[y])
    reader.start()
    exe.run(fetch_list=[])
    assert exe.run(fetch_list=[y])[0].tolist() == [[2], [3]]
    reader.reset()
    assert reader.queue.size() == 0
    assert run_pass(exe, reader, y) == [[0, 1], [2, 3], [4]]


def test_a_started_readers_error_reaches_the_run(exe, inputs):
    reader = fluid.layers.double_buffer(fluid.layers.create_py_reader_by_data(2, inputs))
    x, _ = fluid.layers.read_file(reader)
    reader.decorate_tensor_provider(lambda: open("missing_labels.txt"))  # noqa: SIM115
    reader.start()
    with pytest.raises(FileNotFoundError, match="missing_labels"):
        exe.run(fetch_list=[x])


def test_workers_keep_the_order(inputs, worker_method):
    count = 1 if worker_method == "spawn" else 2  # Each spawned worker imports torch anew.
    loader = fluid.io.DataLoader(list(samples()), inputs, CPU, batch_size=2, num_workers=count)
    assert len(loader) == 3
    assert [labels(feed) for (feed,) in loader] == [[0, 1], [2, 3], [4]]


class Noise(paddle.io.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return np.random.rand(1)


class Shards(paddle.io.IterableDataset):
    def __iter__(self):
        worker = paddle.io.get_worker_info()
        return ((np.array(i),) for i in range(worker.id, 7, worker.num_workers))


def test_workers_draw_different_numbers_in_each_pass():
    loader = paddle.io.DataLoader(Noise(), num_workers=2)
    assert len({np.array(step).item() for _ in range(2) for step in loader}) == 8


def test_an_iterable_dataset_is_shared_out_by_its_workers():
    loader = paddle.io.DataLoader(Shards(), batch_size=2, num_workers=2)
    assert [np.array(step[0]).tolist() for step in loader] == [[0, 2], [1, 3], [4, 6], [5]]


@pytest.mark.parametrize("count", [0, 2])
def test_a_datasets_error_reaches_the_loop(count):
    with pytest.raises(KeyError, match="1"):
        list(paddle.io.DataLoader({0: np.ones(1), 5: np.ones(1)}, num_workers=count))


def test_imperative_mode_gets_tensors(worker_method):
    rows = [{"x": np.float32([i, i]), "path": f"{i}.jpg", "box": (i, 0.5)} for i in range(3)]
    with fluid.dygraph.guard():
        loader = paddle.io.DataLoader(rows, batch_size=2, num_workers=1)
        first, last = loader
        assert isinstance(first["x"], paddle.Tensor) and first["x"].stop_gradient
        assert (first["x"] * 2).numpy().tolist() == [[0, 0], [2, 2]]
        assert (len(loader), first["path"], last["x"].shape) == (2, ["0.jpg", "1.jpg"], [1, 2])
        assert [field.numpy().dtype for field in first["box"]] == ["int64", "float64"]


def test_a_data_set_may_hold_and_compute_tensors():
    class Doubled(paddle.io.Dataset):
        def __getitem__(self, index):
            return paddle.to_tensor([float(index)]) * 2

        def __len__(self):
            return 2

    with fluid.dygraph.guard():
        table = paddle.io.TensorDataset([paddle.to_tensor([[5], [6]])])
        both = paddle.io.ComposeDataset([Doubled(), table])
        for workers in (0, 1):
            (batch,) = paddle.io.DataLoader(both, batch_size=2, num_workers=workers)
            assert [field.numpy().tolist() for field in batch] == [[[0], [2]], [[5], [6]]]
        loader = fluid.io.DataLoader.from_generator(capacity=2, use_multiprocess=True)
        assert [t.shape for t in next(loader.set_sample_generator(samples, 4))] == [[4, 2], [4]]


def test_paddle_2s_loader_in_static_mode():
    x, rows = fluid.data("x", [None, 2]), [(np.float32([1, 2]),)] * 4
    (tensor,), _ = paddle.io.DataLoader(rows, [x], batch_size=2)
    assert tensor.shape() == [2, 2]
    (feed,), _ = paddle.io.DataLoader(rows, [x], return_list=False, batch_size=2)
    assert list(feed) == ["x"]
    ((first,), (second,)), _ = paddle.io.DataLoader(rows, places=fluid.cpu_places(2))
    assert first.shape() == second.shape() == [1, 2]


def test_samplers():
    assert list(BatchSampler(indices=[7, 8, 9], batch_size=2)) == [[7, 8], [9]]
    shuffled = BatchSampler(range(9), shuffle=True, batch_size=4, drop_last=True)
    assert len(shuffled) == 2 and len({i for batch in shuffled for i in batch}) == 8
    shares = [list(paddle.io.DistributedBatchSampler(range(5), 2, 2, rank)) for rank in (0, 1)]
    assert shares == [[[0, 1], [4]], [[2, 3], [0]]]
    assert list(paddle.io.WeightedRandomSampler([0, 3, 0], 2)) == [1, 1]
    assert sorted(paddle.io.RandomSampler(range(4))) == [0, 1, 2, 3]
    assert list(paddle.io.RandomSampler(range(2), generator=iter([7, 8, 9]))) == [7, 8]
    parts = paddle.io.random_split(paddle.io.TensorDataset([np.arange(5)]), [2, 3])
    assert sorted(part[i][0].item() for part in parts for i in range(len(part))) == [0, 1, 2, 3, 4]
    assert [a.tolist() for a in fluid.io.default_collate_fn([([1, 2], 3), ([4, 5], 6)])] == [
        [[1, 2], [4, 5]],
        [3, 6],
    ]


def test_data_sets_made_of_others():
    assert list(paddle.io.ChainDataset([range(2), range(1)])) == [0, 1, 0]
    part = paddle.io.Subset("abcd", [3, 1])
    assert [part[i] for i in paddle.io.SequenceSampler(part)] == ["d", "b"]


def test_a_loader_that_is_not_iterable_reads_in_the_program(inputs):
    fluid.io.DataLoader.from_generator(inputs, 2, iterable=False)
    assert [op.type for op in fluid.default_main_program().global_block().ops] == ["read"]


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_batch_sampler_sees_a_data_set_that_is_filled_later(shuffle):
    dataset = []
    sampler = BatchSampler(dataset, shuffle=shuffle, batch_size=2)
    dataset += "abc"
    assert len(sampler) == 2
    assert sorted(index for batch in sampler for index in batch) == [0, 1, 2]
