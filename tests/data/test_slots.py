import gzip
import io

import numpy as np
import pytest
from paddle import fluid
from paddle.fluid.incubate import data_generator

from refluid.errors import FeedError, FileError

LINES = "3 4 0 6 2 0.5 1.5 1 1\n1 0 2 2.5 0 1 0\n2 18446744073709551615 9 2 1 2 1 1\n"


@pytest.fixture
def make(tmp_path):
    def make(content=LINES, kind="QueueDataset", name="part-0"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        dataset = fluid.DatasetFactory().create_dataset(kind)
        words = fluid.data("words", [None, 1], "int64", lod_level=1)
        dataset.set_use_var(
            [words, fluid.data("x", [None, 2]), fluid.data("y", [None, 1], "int64")]
        )
        dataset.set_batch_size(2)
        dataset.set_filelist([str(tmp_path / name)])
        return dataset

    return make


def plain(feed):
    return {name: (np.array(t).tolist(), t.lod()) for name, t in feed.items()}


FIRST = {
    "words": ([[4], [0], [6], [0]], [[0, 3, 4]]),
    "x": ([[0.5, 1.5], [2.5, 0]], []),
    "y": ([[1], [0]], [[0, 1, 2]]),
}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clean", LINES),
        ("windows", "\ufeff" + LINES.replace("\n", "\r\n\r\n").replace(" ", "\t")),
        ("packed.gz", gzip.compress(LINES.encode(), mtime=0)),
    ],
)
def test_queue_dataset_reads_slots(make, name, content):
    first, last = map(plain, make(content, name=name).feeds())
    assert first == FIRST
    assert last["words"] == ([[-1], [9]], [[0, 2]])


def test_in_memory_dataset_drops_sparse_zeros_and_shuffles(make):
    dataset = make(kind="InMemoryDataset")
    with pytest.raises(FeedError, match="load_into_memory"):
        dataset.feeds()
    dataset.load_into_memory()
    assert plain(next(dataset.feeds()))["words"] == ([[4], [6], [0]], [[0, 2, 3]])
    dataset.local_shuffle()
    firsts = [row[0] for feed in dataset.feeds() for row in plain(feed)["x"][0]]
    assert firsts != sorted(firsts, key=[0.5, 2.5, 1].index) and sorted(firsts) == [0.5, 1, 2.5]
    assert dataset.get_memory_data_size() == 3
    dataset.release_memory()
    assert dataset.get_memory_data_size() == 0


@pytest.mark.parametrize(("drop_last", "count"), [(True, 1), (False, 2)])
def test_loader_from_dataset(make, drop_last, count):
    steps = list(fluid.io.DataLoader.from_dataset(make(), fluid.cpu_places(1), drop_last))
    assert len(steps) == count and plain(steps[0][0]) == FIRST


def test_pipe_command(make):
    dataset = make(LINES.replace(" ", ","), name="a file; with odd 'characters'")
    dataset.set_pipe_command('''python -c "print(open(0).read().replace(',', ' '))"''')
    assert plain(next(dataset.feeds())) == FIRST
    dataset.set_pipe_command("exit 3")
    with pytest.raises(FeedError, match="exit code 3"):
        list(dataset.feeds())


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 5 2 1 2", "line 2 .* ends before the slot `y`"),
        ("9 5 2", "`words` has 2 values, but its count is 9"),
        ("1 5.5 2 1 2 1 1", "`words` takes integers"),
        ("words x y", "the count of `words` is 'words'"),
        ("1 5 3 1 2 3 1 1", r"`x` is declared as \[-1, 2\]"),
    ],
)
def test_a_bad_line_is_named(make, line, cause):
    with pytest.raises(FeedError, match=cause):
        list(make(f"1 1 2 1 1 1 1\n{line}\n").feeds())


def test_a_missing_file_is_named(make):
    dataset = make()
    dataset.set_filelist(["absent.txt"])
    with pytest.raises(FileError, match=r"absent\.txt"):
        list(dataset.feeds())


def test_data_generator_writes_slot_lines(monkeypatch, capsys):
    class Words(data_generator.MultiSlotDataGenerator):
        def generate_sample(self, line):
            return lambda: [[("words", [int(w) for w in line.split()]), ("weight", [0.5])]]

    monkeypatch.setattr("sys.stdin", io.StringIO("7 8\n9\n"))
    Words().run_from_stdin()
    assert capsys.readouterr().out == "2 7 8 1 0.5\n1 9 1 0.5\n"


def test_data_feed_desc(tmp_path):
    path = tmp_path / "data.proto"
    path.write_text('batch_size: 2 multi_slot_desc { slots { name: "words" type: "uint64" } }')
    desc = fluid.DataFeedDesc(str(path))
    desc.set_batch_size(128)
    desc.set_use_slots(["words"])
    desc.set_dense_slots(["words"])
    assert " ".join(desc.desc().split()) == (
        'batch_size: 128 multi_slot_desc { slots { name: "words" type: "uint64" is_dense: true '
        'is_used: true } } pipe_command: "cat"'
    )


def test_an_empty_file_gives_no_batches(make):
    assert list(make("").feeds()) == []
