"""`refluid inspect` and `refluid convert`."""

import html.parser
import json
import pathlib
import shutil

import pytest
from click.testing import CliRunner
from fixtures.small_network import SAVES, build

from refluid.cli import main
from refluid.ir import Operator

FIXTURES = pathlib.Path(__file__).parents[1] / "fixtures"
FLUID = FIXTURES / "paddle-1.8.5"


def refluid(*words, status=0):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.mark.parametrize(
    ("path", "kind", "tensors", "optimizer_state"),
    [
        ("paddle-1.8.5/model", "an inference model", 9, False),
        ("paddle-1.8.5/model/params", "an inference model", 9, False),
        ("paddle-1.8.5/checkpoint", "a training program and its checkpoint", 17, True),
        ("paddle-1.8.5/checkpoint.pdparams", "a training program and its checkpoint", 17, True),
        ("paddle-1.8.5/variables", "weights, without a graph", 17, True),
        ("paddle-1.8.5/combined", "weights, without a graph", 17, None),
        ("paddle-2.6.2/layer.pdparams", "a Layer's state dict", 2, False),
        ("paddle-2.6.2/model", "an inference model", 2, False),
    ],
)
def test_inspect_says_what_a_path_is(path, kind, tensors, optimizer_state):
    about = json.loads(refluid("inspect", "--json", FIXTURES / path))
    assert (about["kind"], len(about["tensors"])) == (kind, tensors)
    assert (about["optimizer_state"], about["unsupported"]) == (optimizer_state, {})


def test_inspect_gives_inputs_and_lines_that_load_the_model():
    text = refluid("inspect", FLUID / "model")
    assert "Paddle 1.8.5" in text and "words  int64 [-1, 1], LoD level 1" in text
    lines = json.loads(refluid("inspect", "--json", FLUID / "model"))["load_with"]
    exec("\n".join(lines[:-1]), names := {})
    assert names["feed_names"] == ["image", "words"]


def test_inspect_describes_a_graph_whose_weights_are_damaged(tmp_path):
    folder = shutil.copytree(FLUID / "model", tmp_path / "model")
    (folder / "params").write_bytes((folder / "params").read_bytes()[:-3])
    text = refluid("inspect", folder, status=1)
    assert "conv2d" in text and "params is damaged" in text
    assert "does not exist" in refluid("inspect", tmp_path / "nothing", status=1)


def test_names_from_a_file_stay_text(tmp_path):
    name = '</title><script>alert("x")</script>\x1b[2J'
    program, out = build(first=name)
    block = program.global_block()
    block.add(Operator(block, name, {name: [out.name]}, {"Out": [out.name]}, {name: name}))
    SAVES["combined model"](tmp_path, program, out)
    text = refluid("inspect", tmp_path)
    assert "\x1b" not in text and "refluid lacks it" in text

    tags, texts, parser = set(), [], html.parser.HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    refluid("inspect", tmp_path, "--html", tmp_path / "graph.html")
    parser.feed((tmp_path / "graph.html").read_text("utf-8"))
    assert "svg" in tags and "script" not in tags and name in texts


@pytest.mark.parametrize("name", ["w.npz", "w.safetensors", "w.pdparams", "w.pdiparams", "folder"])
def test_convert_goes_there_and_back_bit_for_bit(name, tmp_path):
    refluid("convert", FLUID / "model", tmp_path / name)
    refluid(
        "convert", tmp_path / name, tmp_path / "back", "--to=combined", "--model", FLUID / "model"
    )
    assert (tmp_path / "back").read_bytes() == (FLUID / "model/params").read_bytes()


def test_convert_asks_for_names_and_replaces_nothing_unasked(tmp_path):
    words = "convert", FLUID / "combined", tmp_path / "w.npz"
    assert "--model" in refluid(*words, status=1)
    words += "--model", FLUID / "checkpoint.pdmodel"
    assert "17 tensors" in refluid(*words)
    assert "--force" in refluid(*words, status=1)
    refluid(*words, "--force")
    assert "--to" in refluid("convert", tmp_path / "w.npz", tmp_path / "w.bin", status=1)
