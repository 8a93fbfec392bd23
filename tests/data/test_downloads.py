import functools
import http.server
import io
import pathlib
import tarfile
import threading

import pytest
from paddle.utils.download import get_path_from_url, get_weights_path_from_url

from refluid.errors import FileError


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder, and the URL at which this process serves it."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (folder := tmp_path / "site").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def pack(path, name):
    with tarfile.open(path, "w:gz") as tar:
        member = tarfile.TarInfo(name)
        member.size = 3
        tar.addfile(member, io.BytesIO(b"abc"))


def test_weights_are_fetched_once_and_a_bad_copy_replaces_nothing(site, tmp_path, monkeypatch):
    folder, url = site
    monkeypatch.setattr("refluid.data.downloads.WEIGHTS_HOME", tmp_path / "cache")
    (folder / "net.pdparams").write_bytes(b"abc")
    path = pathlib.Path(get_weights_path_from_url(f"{url}/net.pdparams"))
    (folder / "net.pdparams").write_bytes(b"other")
    assert get_weights_path_from_url(f"{url}/net.pdparams") == str(path)
    with pytest.raises(FileError, match="what arrived has the MD5"):
        get_weights_path_from_url(f"{url}/net.pdparams", "0" * 32)
    assert path.read_bytes() == b"abc"


def test_an_archive_is_unpacked_but_only_into_its_folder(site, tmp_path):
    folder, url = site
    pack(folder / "good.tar.gz", "net/weight")
    pack(folder / "bad.tar.gz", "../../weight")
    unpacked = pathlib.Path(get_path_from_url(f"{url}/good.tar.gz", tmp_path / "cache"))
    assert unpacked == tmp_path / "cache/net" and (unpacked / "weight").read_bytes() == b"abc"
    with pytest.raises(FileError, match="leads out"):
        get_path_from_url(f"{url}/bad.tar.gz", tmp_path / "cache")
    assert not (tmp_path / "cache/weight").exists()
