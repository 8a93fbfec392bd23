"""Runs the code in the manual.

A page's Python blocks are one script, and its `refluid` commands run where they stand among them.
A comment on the line before a block changes that:

    <!-- not run -->     skipped
    <!-- alone -->       a script by itself
    <!-- fails -->       the same, and its error holds each line of the text block after it
    <!-- file: NAME -->  written to that file
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n+)?```(\w*)\n(.*?)^```$", re.M | re.S)
ALONE = """
with fluid.program_guard(fluid.Program(), fluid.Program()), fluid.unique_name.guard():
    with fluid.scope_guard(fluid.Scope()):
        shown = ""
        try:
            runpy.run_path({path!r}, run_name="__main__")
        except Exception as error:
            if not {expected!r}:
                raise
            shown = f"{{type(error).__module__}}.{{type(error).__name__}}: {{error}}"
        for line in {expected!r}:
            assert line in shown, f"{{line!r}} is not in: {{shown}}"
"""


def script_of(page, folder):
    """Each block as a step of one script, so that a page pays for its imports once."""
    blocks, steps = BLOCK.findall(page.read_text(encoding="utf-8")), []
    for index, (mark, language, text) in enumerate(blocks):
        if mark.startswith("file: "):
            (folder / mark.removeprefix("file: ")).write_text(text, encoding="utf-8")
        elif mark in ("alone", "fails"):
            path = folder / f"example_{index}.py"
            path.write_text(text, encoding="utf-8")
            lines = blocks[index + 1][2].splitlines() if mark == "fails" else []
            # Where a script lies differs, and so do the lines that a page leaves out.
            expected = [line.strip() for line in lines if not re.search(r"\.py:\d|\.\.\.", line)]
            alone = ALONE.format(path=path.name, expected=expected)
            steps.append(f"exec({alone!r}, dict(fluid=__import__('refluid').fluid, runpy=runpy))")
        elif language == "python" and not mark:
            steps.append(text)
        elif language == "sh" and not mark:
            for line in text.replace("\\\n", " ").splitlines():
                if line.startswith("refluid "):
                    command = [sys.executable, "-m", *shlex.split(line, comments=True)]
                    steps.append(f"subprocess.run({command!r}, check=True)")
    return "\n".join(["import runpy, subprocess", *steps]) if steps else None


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_links_lead_somewhere_and_the_code_runs(page, tmp_path):
    text = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / target).exists(), f"{page.name} links to {target}"
    if script := script_of(page, tmp_path):
        (tmp_path / "page_blocks.py").write_text(script, encoding="utf-8")
        done = subprocess.run(
            [sys.executable, "-m", "refluid", "run", "page_blocks.py"],
            cwd=tmp_path,
            env=os.environ | {"OMP_NUM_THREADS": "1"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
