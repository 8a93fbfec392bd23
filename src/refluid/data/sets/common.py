"""The cache of archives. Scripts replace `download` and `DATA_HOME`, so both are looked up late."""

import glob
import hashlib
import http.client
import os
import pickle
import shutil
import tempfile
import urllib.request
from collections.abc import Callable, Iterator
from typing import IO, Any

from tqdm.auto import tqdm

from refluid.data.decorators import groups
from refluid.data.workers import Reader
from refluid.errors import FileError

__all__ = ["DATA_HOME", "cluster_files_reader", "download", "md5file", "split"]

DATA_HOME = os.path.expanduser(os.path.join("~", ".cache", "paddle", "dataset"))
_TIMEOUT_SECONDS = 30


def must_mkdirs(path: str) -> None:
    os.makedirs(path, exist_ok=True)


def md5file(fname: str) -> str:
    with open(fname, "rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _fetch(url: str, path: str) -> None:
    with (
        urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response,
        open(path, "wb") as file,
    ):
        size = int(response.headers.get("Content-Length", 0)) or None
        with tqdm.wrapattr(file, "write", total=size, desc=os.path.basename(path)) as counted:
            shutil.copyfileobj(response, counted)
        if size and file.tell() < size:
            raise OSError(f"it broke off after {file.tell()} of {size} bytes")


def download(url: str, module_name: str, md5sum: str | None, save_name: str | None = None) -> str:
    """The path of the file in the cache. It is fetched first, unless it is there and whole."""
    name = save_name or url.rpartition("/")[2]
    return keep_copy(url, os.path.join(DATA_HOME, module_name, name), md5sum)


def located(
    path: str | os.PathLike[str] | None, url: str, md5sum: str, module_name: str, fetch: bool
) -> str:
    """The file that a script names, or else the cache's, which only `fetch` lets be downloaded."""
    if path is None and fetch:
        return download(url, module_name, md5sum)
    wanted = os.fspath(path or os.path.join(DATA_HOME, module_name, url.rpartition("/")[2]))
    if not os.path.isfile(wanted):
        raise FileError(f"there is no file {wanted}", fix=f"get {url}, and save it there")
    return wanted


def keep_copy(url: str, path: str, md5sum: str | None, reuse: bool = True) -> str:
    """Make `path` a whole copy of `url`. A failure leaves what was there."""
    found = md5file(path) if reuse and os.path.exists(path) else None
    if found and md5sum in (found, None):
        return path
    try:
        must_mkdirs(os.path.dirname(path))
        with tempfile.TemporaryDirectory(dir=os.path.dirname(path)) as folder:
            _fetch(url, staged := os.path.join(folder, os.path.basename(path)))
            if md5sum in (received := md5file(staged), None):
                os.replace(staged, path)
                return path
        reason = f"what arrived has the MD5 {received}"
    except (OSError, http.client.HTTPException) as error:
        reason = str(getattr(error, "reason", error))
    raise FileError(
        f"cannot download {url}: {reason}",
        details=[f"the file that is there now has the MD5 {found}"] if found else (),
        fix=f"get that file{f' (MD5 {md5sum})' if md5sum else ''} some other way, and save it as {path}",
    )


def split(
    reader: Reader,
    line_count: int,
    suffix: str = "%05d.pickle",
    dumper: Callable[[Any, IO[bytes]], object] = pickle.dump,
) -> None:
    """Write the samples to numbered files, `line_count` in each."""
    for index, samples in enumerate(groups(reader(), line_count)):
        with open(suffix % index, "wb") as file:
            dumper(samples, file)


def cluster_files_reader(
    files_pattern: str,
    trainer_count: int,
    trainer_id: int,
    loader: Callable[[IO[bytes]], Any] = pickle.load,
) -> Reader:
    """A reader of this trainer's share of the files that `split` wrote."""

    def read() -> Iterator[Any]:
        for path in sorted(glob.glob(files_pattern))[trainer_id::trainer_count]:
            with open(path, "rb") as file:
                yield from loader(file)

    return read
