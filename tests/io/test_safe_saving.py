import errno
import itertools
import multiprocessing
import os
import sys

import numpy as np
import pytest
from fixtures.small_network import EXE, SAVES, build, state

from refluid import fluid
from refluid.errors import FileError

each_save = pytest.mark.parametrize("kind", SAVES)
_CHANGES = {"open", "os.mkdir", "os.rename", "os.rmdir", "os.remove"}


def save_and_die(kind, path, step):
    """Stops dead, with no clean-up, just before the `step`th thing that the save asks of the disk."""
    main, out = build()
    fluid.set_program_state(main, {name: 0 * value + 7 for name, value in state(main).items()})
    steps = itertools.count()
    sys.addaudithook(lambda event, _: event in _CHANGES and next(steps) == step and os._exit(9))
    SAVES[kind](path, main, out)
    os._exit(0)


@each_save
@pytest.mark.skipif(not hasattr(os, "fork"), reason="a new interpreter for each step is too slow")
def test_a_killed_save_leaves_the_old_or_the_new_whole(kind, tmp_path):
    main, out = build()
    old, outcomes = state(main), []
    for step in itertools.count():
        path = tmp_path / str(step) / "saved"
        fluid.set_program_state(main, old)
        SAVES[kind](path, main, out)
        child = multiprocessing.get_context("fork").Process(
            target=save_and_die, args=(kind, path, step)
        )
        child.start()
        child.join()
        assert child.exitcode in (0, 9)
        fluid.io.load_persistables(EXE, path, main)
        outcomes.append(bool((state(main)["body_w"] == 7).all()))
        new = {name: 0 * value + 7 for name, value in old.items()}
        np.testing.assert_equal(state(main), new if outcomes[-1] else old)
        if child.exitcode == 0:
            break
    assert outcomes == sorted(outcomes) and outcomes.count(False) > 2 and outcomes.count(True) > 2


@each_save
def test_a_full_disk_keeps_the_old_files_and_leaves_no_others(kind, tmp_path, monkeypatch):
    def files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    SAVES[kind](tmp_path / "best", *build())
    before = files()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(FileError, match=r"cannot save .*best.*No space"):
        SAVES[kind](tmp_path / "best", *build())
    assert files() == before


def test_a_save_keeps_other_files_and_clears_what_a_dead_one_left(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for name, touched in [(".refluid-staging-dead", (0, 0)), (".refluid-staging-live", None)]:
        (tmp_path / name).mkdir()
        os.utime(tmp_path / name, touched)
    SAVES["folder"](tmp_path, *build())
    assert sorted(os.listdir(tmp_path)) == [
        ".refluid-staging-live",
        "body_w",
        "head_w",
        "notes.txt",
    ]


def test_a_name_with_a_slash_is_a_subfolder(tmp_path):
    main, out = build(first="block/w")
    SAVES["folder"](tmp_path, main, out)
    np.testing.assert_equal(fluid.load_program_state(tmp_path), state(main))


@pytest.mark.parametrize("name", ["../outside", "a/../../outside", "{}/outside"])
def test_no_name_leads_out_of_the_folder(name, tmp_path):
    main, out = build(first=name.format(tmp_path))
    (tmp_path / "model").mkdir()
    with pytest.raises(FileError, match="outside"):
        SAVES["folder"](tmp_path / "model", main, out)
    with pytest.raises(FileError, match="does not lead to a file inside"):
        fluid.io.load_params(EXE, tmp_path / "model", main)
    assert [path.name for path in tmp_path.rglob("*")] == ["model"]


@pytest.mark.skipif(sys.platform == "win32", reason="making links needs a privilege there")
def test_no_name_is_written_through_a_link_to_elsewhere(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/up").symlink_to(tmp_path)
    with pytest.raises(FileError, match="link"):
        SAVES["folder"](tmp_path / "model", *build(first="up/w"))
    assert not (tmp_path / "w").exists()
