"""The disk cache of compiled kernels is never stale, and never stops a run."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from refluid.kernels.compiler import cache
from refluid.kernels.compiler.decorators import exact


def doubled(x):
    return 2 * x


def compilations():
    """How often a process that had not seen the kernel would compile it."""
    kernel = exact(doubled)
    assert kernel(21) == 42
    return sum(kernel.stats.cache_misses.values())


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))


def test_a_kernel_is_compiled_once():
    assert [compilations(), compilations()] == [1, 0]


def test_the_key_is_the_text_of_every_source_file_and_not_its_place(tmp_path):
    copy = shutil.copytree(cache._PACKAGE, tmp_path / "copy", copy_function=shutil.copy)
    assert cache.source_digest(copy) == cache.source_digest()
    inlined = copy / "compiler" / "lanes.py"
    before = inlined.stat()
    inlined.write_text(inlined.read_text().replace("IRBuilder.fadd", "IRBuilder.fsub"))
    os.utime(inlined, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert cache.source_digest(copy) != cache.source_digest()


def test_the_key_holds_the_source_the_types_the_processor_and_the_compiler(monkeypatch):
    entries = {cache.entry("k", *key) for key in [("f32", "zen"), ("f64", "zen"), ("f32", "arm")]}
    monkeypatch.setattr(cache.numba, "__version__", "0")
    entries.add(cache.entry("k", "f32", "zen"))
    monkeypatch.setattr(cache, "_SOURCE", "other")
    entries.add(cache.entry("k", "f32", "zen"))
    assert len(entries) == 5


def test_nothing_is_kept_once_the_source_has_changed_under_the_process(monkeypatch):
    monkeypatch.setattr(cache, "source_digest", lambda: "upgraded")
    assert [compilations(), compilations()] == [1, 1]


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-100], lambda data: data[:-1] + b"?"]
)
def test_a_damaged_entry_is_compiled_anew_and_replaced(damage):
    compilations()
    (entry,) = cache.folder().iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [compilations(), compilations()] == [1, 0]


def test_a_folder_that_cannot_be_made(tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    assert [compilations(), compilations()] == [1, 1]


def test_a_full_disk_is_left_as_it_was():
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        count = compilations()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert count == 1 and not list(cache.folder().iterdir())


def test_a_reader_among_writers_sees_a_whole_entry():
    path, versions = cache.entry("k", "", ""), [bytes([n]) * 100_000 for n in range(20)]

    def write_and_read(data):
        cache.write(path, data)
        return cache.read(path)

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, versions)) <= set(versions)
