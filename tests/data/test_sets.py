import contextlib
import hashlib
import http.server
import json
import threading

import numpy as np
import paddle
import pytest
from fixtures.data_sets import READINGS, RECORDING, archives, file_name, picture, plain
from paddle.dataset import common

from refluid.errors import FileError

download = common.download
HOUSING = archives()["housing.data"]
CHECKSUM = hashlib.md5(HOUSING).hexdigest()


class Archives(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        content = archives().get(file_name(self.path))
        self.server.asked.append(self.path)
        if content is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", len(content))
        self.end_headers()
        self.wfile.write(content[:9] if "cut" in self.path else content)

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Every download goes to a server of the test's own, and into a fresh cache."""
    with http.server.HTTPServer(("127.0.0.1", 0), Archives) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}/"

        def local(url, module_name, md5sum, save_name=None):
            checksum = hashlib.md5(archives()[file_name(url)]).hexdigest()
            return download(server.url + url.rpartition("/")[2], module_name, checksum, save_name)

        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setattr(common, "DATA_HOME", str(tmp_path))
        monkeypatch.setattr(common, "download", local)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("name", READINGS)
def test_samples_are_paddles(name):
    assert plain(READINGS[name](paddle.dataset)) == json.loads(RECORDING.read_text())[name]


def test_sentiment_alternates_its_labels():
    assert paddle.dataset.sentiment.get_word_dict() == [("bad", 0), ("film", 1), (".", 2)]
    reader = paddle.dataset.sentiment.train()
    assert list(reader()) == list(reader) == [([0, 0, 1, 2], 0), ([1, 0], 1)]


def test_voc2012_gives_photographs_and_masks():
    ((photograph, mask),) = paddle.dataset.voc2012.val()()
    assert (photograph.shape, photograph[0, 0].tolist(), mask.max()) == ((4, 6, 3), [1, 2, 3], 4)


def test_a_download_shows_progress_and_is_kept(server, tmp_path, capsys):
    for _ in range(2):
        path = download(server.url + "housing.data", "uci_housing", CHECKSUM)
    assert path == str(tmp_path / "uci_housing" / "housing.data") and len(server.asked) == 1
    assert "100%" in capsys.readouterr().err
    (tmp_path / "uci_housing" / "housing.data").write_text("damaged")
    download(server.url + "housing.data", "uci_housing", CHECKSUM)
    assert common.md5file(path) == CHECKSUM


@pytest.mark.parametrize(
    ("path", "checksum", "cause"),
    [
        ("absent", None, "Not Found"),
        ("housing.data", "0" * 32, CHECKSUM),
        ("cut/housing.data", CHECKSUM, "broke off"),
        ("cut/housing.data", None, "broke off"),
    ],
)
def test_a_failed_download_says_which_file_to_put_where(server, tmp_path, path, checksum, cause):
    with pytest.raises(FileError, match=cause) as caught:
        download(server.url + path, "set", checksum)
    assert str(tmp_path / "set" / file_name(path)) in caught.value.fix
    assert list((tmp_path / "set").iterdir()) == []


def test_a_failed_download_keeps_the_file_that_is_there(server, tmp_path):
    (tmp_path / "absent").write_text("mine")
    with pytest.raises(FileError, match="the file that is there now"):
        download(server.url + "absent", "", CHECKSUM)
    assert (tmp_path / "absent").read_text() == "mine"


def test_split_files_are_shared_among_trainers(tmp_path):
    with contextlib.chdir(tmp_path):
        common.split(lambda: range(5), 2)
        assert list(common.cluster_files_reader("*.pickle", 2, 0)()) == [0, 1, 4]


def test_images(tmp_path):
    image = paddle.dataset.image
    (tmp_path / "a.png").write_bytes(picture((1, 2, 3)))
    assert image.resize_short(image.load_image(tmp_path / "a.png"), 8).shape == (8, 12, 3)
    ready = image.load_and_transform(tmp_path / "a.png", 8, 5, is_train=True, mean=[1, 1, 1])
    assert (ready.shape, ready[:, 0, 0].tolist()) == ((3, 5, 5), [2, 1, 0])
    grid = np.arange(9).reshape(3, 3)
    assert (image.center_crop(grid, 1).item(), image.left_right_flip(grid)[0, 0]) == (4, 2)
    with pytest.raises(FileError, match="not an image"):
        image.load_image_bytes(b"text")
