"""What goes wrong in a data set or a reader ends the loop, and the error says where."""

import multiprocessing
import os
import queue
import signal
import threading
import traceback

import numpy as np
import paddle
import pytest
from paddle import fluid
from paddle.vision import transforms

from refluid.errors import FeedError, ShapeError

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="the workers are closures")


class Samples(paddle.io.Dataset):
    def __init__(self, sample):
        self.sample = sample

    def __len__(self):
        return 6

    def __getitem__(self, index):
        return self.sample(index)


@pytest.mark.parametrize(
    ("usual", "odd", "words"),
    [
        ({"boxes": np.ones((7, 2))}, {"boxes": np.ones((9, 2))}, r"\['boxes'\].*\[9, 2\]"),
        ({"a": 1, "b": 2}, {"a": 1}, r"the keys \['a'\]"),
        ((1, [2, 3]), (1, [2]), r"\[1\].*1 items"),
        ((1, 2), None, "None"),
        ((np.ones(2), 1), (None, 1), r"\[0\].*None"),
        ((np.ones(2), 1), (np.ones(2), "cat"), r"\[1\].*text"),
    ],
)
def test_a_sample_that_differs_is_named(paddle2_mode, usual, odd, words):
    samples = Samples(lambda index: odd if index == 4 else usual)
    with pytest.raises(FeedError, match=f"(?s){words}.*collate_fn") as caught:
        list(paddle.io.DataLoader(samples, batch_size=3))
    assert caught.value.details[0].startswith("sample 4 of the data set")
    assert len(list(paddle.io.DataLoader(samples, batch_size=3, collate_fn=list))) == 2


@pytest.mark.parametrize("workers", [0, 1])
def test_an_error_in_a_sample_has_its_index_and_its_line(paddle2_mode, workers):
    with pytest.raises(ZeroDivisionError) as caught:
        list(
            paddle.io.DataLoader(Samples(lambda i: 1 / (i - 3)), batch_size=2, num_workers=workers)
        )
    shown = "".join(traceback.format_exception(caught.value))
    assert "sample 3 of the Samples" in shown and "in <lambda>" in shown


@pytest.mark.parametrize("workers", [0, 1])
def test_a_data_set_computes_at_once_under_a_program(workers):
    samples = Samples(lambda index: paddle.to_tensor([1.0]) * index)
    x = fluid.data("x", [None, 1])
    (batch,) = paddle.io.DataLoader(samples, [x], batch_size=6, num_workers=workers)
    assert np.array(batch).ravel().tolist() == [0, 1, 2, 3, 4, 5]
    assert not fluid.default_main_program().global_block().ops


def test_a_transform_that_fails_is_named():
    def prepared(*steps):
        return transforms.Compose([transforms.Resize([5, 5]), *steps])(np.ones((9, 9, 3), "uint8"))

    sizes = [1, 1, 1], [2, 2, 2]
    with pytest.raises(ShapeError, match=r"data_format='HWC', or put Transpose") as caught:
        prepared(transforms.Normalize(*sizes))
    assert "Normalize, transform 1 of Compose" in caught.value.__notes__[0]
    assert prepared(transforms.Normalize(*sizes, data_format="HWC")).shape == (5, 5, 3)
    assert prepared(transforms.Transpose(), transforms.Normalize(*sizes)).shape == (3, 5, 5)


def fail():
    raise KeyError("no such image")


def loader_of(reader, iterable=True):
    loader = fluid.io.DataLoader.from_generator([fluid.data("x", [1])], 2, iterable=iterable)
    return loader.set_batch_generator(reader)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("waits", [True, False])
@pytest.mark.parametrize("kind", ["Thread", pytest.param("Process", marks=forks)])
def test_a_readers_own_worker_that_dies_ends_the_loop(kind, waits):
    make = threading.Thread if kind == "Thread" else multiprocessing.get_context("fork").Process
    results = queue.Queue()

    def reader():
        yield [np.ones(1)]
        worker = make(target=fail)
        worker.start()
        results.get() if waits else worker.join()

    with pytest.raises(KeyError, match="no such image"):
        list(loader_of(reader))
    results.put(None)


@forks
def test_a_readers_own_process_that_is_killed_ends_a_stalled_run(exe, monkeypatch):
    monkeypatch.setattr("refluid.data.workers._STALL", 0.3)
    results = queue.Queue()

    def reader():
        die = lambda: os.kill(os.getpid(), signal.SIGKILL)  # noqa: E731
        multiprocessing.get_context("fork").Process(target=die).start()
        yield results.get()

    loader_of(reader, iterable=False).start()
    with pytest.raises(FeedError, match="exit code -9"):
        exe.run(fetch_list=["x"])
    results.put([np.ones(1)])


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_thread_that_is_not_the_readers_may_die():
    loader = iter(loader_of(lambda: ([np.ones(1)] for _ in range(9))))
    next(loader)
    (stranger := threading.Thread(target=fail)).start()
    stranger.join()
    assert len([next(loader) for _ in range(8)]) == 8
