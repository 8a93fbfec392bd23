import functools
import multiprocessing
import os
import random
import threading

import paddle
import pytest
from paddle import fluid

from refluid.data import workers
from refluid.errors import ArgumentError, FeedError

reader = paddle.reader


def counting(*bounds):
    return functools.partial(range, *bounds)


def failing():
    yield 0
    raise KeyError("photo_0005.jpg")


def test_batch_keeps_or_drops_the_short_one():
    assert list(paddle.batch(counting(5), 2)()) == [[0, 1], [2, 3], [4]]
    assert list(fluid.io.batch(counting(5), 2, drop_last=True)()) == [[0, 1], [2, 3]]


def test_a_generator_in_place_of_a_reader_is_explained():
    with pytest.raises(ArgumentError, match="without calling it"):
        paddle.batch(failing(), 2)


def test_shuffle_draws_from_pythons_generator_a_buffer_at_a_time():
    first, second = [0, 1, 2, 3], [4, 5, 6]
    random.seed(3)
    random.shuffle(first)
    random.shuffle(second)
    random.seed(3)
    assert list(reader.shuffle(counting(7), 4)()) == first + second


def test_plain_decorators():
    assert list(reader.chain(counting(2), counting(5, 7))()) == [0, 1, 5, 6]
    assert list(reader.firstn(counting(10**9), 3)()) == [0, 1, 2]
    assert list(reader.map_readers(pow, counting(2, 5), counting(9))()) == [1, 3, 16]
    assert list(reader.buffered(lambda: [1, None, 3], 2)()) == [1, None, 3]
    assert list(reader.Fake()(counting(4, 9), 3)()) == [4, 4, 4]
    once = iter([1, 2])
    cached = reader.cache(lambda: once)
    assert list(cached()) == list(cached()) == [1, 2]


def test_compose_flattens_and_checks_lengths():
    pairs = lambda: [(1, 2), (3, 4)]  # noqa: E731
    assert list(reader.compose(pairs, counting(3), check_alignment=False)()) == [
        (1, 2, 0),
        (3, 4, 1),
    ]
    with pytest.raises(reader.ComposeNotAligned, match="reader 0 ended after 2"):
        list(reader.compose(pairs, counting(3))())


def test_each_trainer_gets_as_many_batches(monkeypatch):
    monkeypatch.setenv("PADDLE_TRAINERS_NUM", "3")
    monkeypatch.setenv("PADDLE_TRAINER_ID", "1")
    assert list(fluid.contrib.reader.distributed_batch_reader(counting(8))()) == [1, 4]


def test_xmap_readers_maps_in_parallel_and_in_order():
    both = threading.Barrier(2, timeout=20)
    squares = reader.xmap_readers(lambda x: (both.wait(), x * x)[1], counting(6), 2, 4)
    assert list(squares()) == [0, 1, 4, 9, 16, 25]


@pytest.mark.parametrize(
    "broken",
    [
        reader.buffered(failing, 1),
        reader.xmap_readers(str, failing, 2, 2),
        reader.xmap_readers(lambda x: {}["photo_0005.jpg"], counting(100), 2, 2),
    ],
)
def test_a_threads_error_reaches_the_loop(broken):
    with pytest.raises(KeyError, match="photo_0005"):
        list(broken())


def test_leaving_the_loop_ends_the_threads():
    before = set(threading.enumerate())
    samples = reader.xmap_readers(str, counting(10**9), 2, 2)()
    next(samples)
    started = set(threading.enumerate()) - before
    samples.close()
    for thread in started:
        thread.join(20)
    assert len(started) == 3 and not any(thread.is_alive() for thread in started)


def test_multiprocess_reader_gives_every_sample(worker_method):
    assert sorted(reader.multiprocess_reader([counting(40), counting(40, 50)])()) == list(range(50))
    assert not multiprocessing.active_children()


def test_a_workers_error_reaches_the_loop(worker_method):
    with pytest.raises(ValueError, match="photo_0005"):
        list(reader.multiprocess_reader([functools.partial(map, int, ["1", "photo_0005.jpg"])])())


def test_a_worker_that_dies_is_reported():
    with pytest.raises(FeedError, match="exit code 7"):
        list(reader.multiprocess_reader([functools.partial(os._exit, 7)])())


def test_without_fork_a_closure_runs_in_a_thread(monkeypatch):
    monkeypatch.setattr(multiprocessing, "get_all_start_methods", lambda: ["spawn"])
    assert workers.process_method(counting(3)) == "spawn"
    assert list(reader.multiprocess_reader([lambda: [os.getpid()]])()) == [os.getpid()]
