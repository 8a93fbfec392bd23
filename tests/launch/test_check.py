import json
import textwrap

import pytest
from click.testing import CliRunner
from paddle import fluid

from refluid.cli import main


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*args, **files):
        for name, content in files.items():
            path = tmp_path / name.replace("_", ".")
            is_text = isinstance(content, str)
            path.write_bytes(textwrap.dedent(content).encode() if is_text else content)
        result = CliRunner().invoke(main, ["check", *args], catch_exceptions=False)
        return result.exit_code, result.output

    return run


def test_each_gap_has_its_line_and_the_nearest_thing(check, tmp_path):
    script = """\
        import paddle.fluid as F
        from paddle.fluid.optimizer import Adamm
        open("ran", "w")
        L = F.layers
        def build(x):
            y = L.softmaxx(L.fc(x, sizes=3))
            x.block.append_op(type="relu66")
        F.DistributeTranspiler()
    """
    code, output = check(".", a_py=script)
    assert code == 1 and not (tmp_path / "ran").exists()
    for expected in (
        "a.py:2\n  fix: did you mean `paddle.fluid.optimizer.Adam`?",
        "a.py:6\n  fix: did you mean `paddle.fluid.layers.softmax`?",
        "takes no `sizes`\n  a.py:6\n  fix: did you mean `size`?",
        "a.py:7\n  fix: the nearest is `relu6`",
        "parameter-server training\n  a.py:8",
        "5 problems, in 1 of 1 file.",
    ):
        assert expected in output


def test_what_only_looks_missing_is_not_listed(check):
    script = """\
        from paddle.fluid import layers
        try:
            from paddle.fluid import of_some_other_version
        except ImportError:
            pass
        def add(layers):
            layers.append("layers.nothing")  # layers.nothing
    """
    assert check("a.py", a_py=script) == (0, "Nothing is missing in 1 file.\n")


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff# 模型\r\nimport paddle.nope\r\n".encode(),
        "# coding: gbk 模型\nimport paddle.nope".encode("gbk"),
    ],
)
def test_a_script_as_editors_save_it(check, content):
    assert "`paddle.nope`\n  a.py:2" in check("a.py", a_py=content)[1]


def test_a_file_that_cannot_be_checked_does_not_hide_the_others(check):
    _, output = check(".", a_py="print 1", b_ipynb="{", c_py="import paddle.nope")
    assert "not Python 3" in output and "not a notebook" in output and "c.py:1" in output


def test_a_notebook(check):
    cells = [["%matplotlib inline\n", "import paddle"], ["!ls\n", "paddle.nope()"]]
    notebook = json.dumps({"cells": [{"cell_type": "code", "source": cell} for cell in cells]})
    assert "a.ipynb, cell 2, line 2" in check("a.ipynb", a_ipynb=notebook)[1]


def test_many_uses_are_counted_unless_all_are_wanted(check):
    assert "and 2 more" in check("a.py", a_py="import paddle.nope\n" * 5)[1]
    assert "a.py:5" in check("--all", "a.py")[1]


def test_a_model(check, exe, tmp_path):
    fluid.io.save_inference_model("m", ["x"], [fluid.layers.tanh(fluid.data("x", [2]))], exe)
    assert check("m")[0] == 0
    graph = tmp_path / "m" / "__model__"
    graph.write_bytes(graph.read_bytes().replace(b"tanh", b"tahn"))
    assert "no operator `tahn`" in check("m")[1] and "block 0, operator 1" in check("m")[1]


def test_nothing_to_check_is_an_error(check):
    assert check(".") == (1, "Error: . holds no Python file, notebook or model\n")
    assert "does not exist" in check("absent.py")[1]
