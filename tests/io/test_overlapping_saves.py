"""Saves and loads that overlap. One is run in full at each point where the other touches the disk."""

import errno
import itertools
import os
import pathlib
import pickle
import stat
import threading

import numpy as np
import pytest
from fixtures.small_network import EXE, SAVES, build, state

from refluid import fluid
from refluid.errors import FileError
from refluid.formats.saving import finish_saves, save_file, save_files

each_save = pytest.mark.parametrize("save", SAVES.values(), ids=SAVES)
posix = pytest.mark.skipif(os.name != "posix", reason="needs modes, links and pipes")


def filled(main, number):
    fluid.set_program_state(main, {name: 0 * value + number for name, value in state(main).items()})


def interrupt(patch, owner, name, step, action):
    """Before the `step`th call, run `action` to its end in another thread. Gives whether it ran."""
    plain, calls, ran = getattr(owner, name), itertools.count(), []

    def interrupted(*args, **kwargs):
        if not ran and next(calls) == step:
            ran.append(threading.Thread(target=action))
            ran[0].start()
            ran[0].join()
        return plain(*args, **kwargs)

    patch.setattr(owner, name, interrupted)
    return ran


@each_save
def test_a_load_during_a_save_gives_one_save(save, tmp_path):
    main, _ = build()

    def save_as(number):
        with fluid.scope_guard(fluid.Scope()):
            other = build()
            filled(other[0], number)
            save(tmp_path / "saved", *other)

    for step in itertools.count():
        save_as(1)
        with pytest.MonkeyPatch.context() as patch:
            ran = interrupt(patch, pathlib.Path, "open", step, lambda: save_as(2))
            fluid.io.load_params(EXE, tmp_path / "saved", main)
        assert {float(x) for value in state(main).values() for x in value.flat} in ({1}, {2})
        if not ran:
            break
    assert step > 1


@pytest.mark.parametrize("call", ["replace", "rename", "rmdir", "fsync"])
def test_two_saves_at_once_take_effect_one_after_the_other(call, tmp_path):
    for step in itertools.count():
        with pytest.MonkeyPatch.context() as patch:
            other = lambda: save_files(tmp_path, dict.fromkeys("abc", b"2"))  # noqa: E731
            ran = interrupt(patch, os, call, step, other)
            save_files(tmp_path, dict.fromkeys("abc", b"1"))
        assert sorted(os.listdir(tmp_path)) == ["a", "b", "c"]
        assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1
        if not ran:
            break
    assert step > 0


def test_a_predicate_sees_the_folder_after_an_old_journal_is_finished(tmp_path):
    main, out = build()
    saved = state(main)
    SAVES["folder"](tmp_path, main, out)
    (journal := tmp_path / ".refluid-journal-1766000000000000000-0a1b2c3d").mkdir()
    (tmp_path / "head_w").rename(journal / "head_w")
    filled(main, 0)
    fluid.io.load_vars(EXE, tmp_path, main, predicate=lambda v: (tmp_path / v.name).exists())
    np.testing.assert_equal(state(main), saved)
    assert not journal.exists()


@posix
@pytest.mark.parametrize("names", ["a", "ab"])
def test_a_save_keeps_modes_and_links(names, tmp_path):
    (far := tmp_path / "far").mkdir()
    (near := tmp_path / "near").mkdir()
    for path in (far / "real", near / "b"):
        path.write_bytes(b"old")
        path.chmod(0o600)
    (near / "a").symlink_to("../far/real")
    save_files(near, dict.fromkeys(names, b"new"))
    assert (near / "a").is_symlink() and (far / "real").read_bytes() == b"new"
    assert {stat.S_IMODE((near / name).stat().st_mode) for name in "ab"} == {0o600}
    assert (sorted(os.listdir(near)), os.listdir(far)) == (["a", "b"], ["real"])


@posix
@pytest.mark.parametrize("stopped", ["rename", "replace"])
def test_a_stopped_save_through_a_link_is_all_or_nothing(stopped, tmp_path):
    def stop(*args):
        raise KeyboardInterrupt

    (near := tmp_path / "near").mkdir()
    (near / "a").symlink_to(tmp_path / "real")
    save_files(near, dict.fromkeys("ab", b"old"))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, stopped, stop)
        save_files(near, dict.fromkeys("ab", b"new"))
    finish_saves(near)
    assert {(near / name).read_bytes() for name in "ab"} == {
        b"old" if stopped == "rename" else b"new"
    }
    assert sorted(os.listdir(tmp_path)) == ["near", "real"]


@posix
def test_a_strangers_journal_writes_through_no_link(tmp_path):
    (tmp_path / "mine").write_bytes(b"mine")
    journal = tmp_path / "model/.refluid-journal-1"
    (journal / ".refluid-linked-1").mkdir(parents=True)
    for name, entry in [("a", "a"), ("b", ".refluid-linked-1/b")]:
        (journal.parent / name).symlink_to(tmp_path / "mine")
        (journal / entry).write_bytes(b"theirs")
    finish_saves(journal.parent)
    assert (tmp_path / "mine").read_bytes() == b"mine"


@posix
def test_a_pipe_is_written_into(tmp_path):
    from refluid import paddle

    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    paddle.save({"step": 3}, pipe)
    assert pickle.loads(os.read(reader, 1000)) == {"step": 3} and pipe.is_fifo()
    os.close(reader)


def test_a_file_that_is_mounted_by_itself_is_written_into(tmp_path, monkeypatch):
    def busy(source, target):
        raise OSError(errno.EBUSY, "Device or resource busy")

    save_file(tmp_path / "best", b"old")
    monkeypatch.setattr(os, "replace", busy)
    save_file(tmp_path / "best", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"new"]


def test_a_read_only_file_is_not_replaced(tmp_path, monkeypatch):
    save_file(tmp_path / "best", b"old")
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # Root may write any file.
    with pytest.raises(FileError, match="read-only"):
        save_file(tmp_path / "best", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
