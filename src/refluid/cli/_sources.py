"""Scripts and notebooks as syntax trees. A line that is not Python 3 hides no other."""

import ast
import io
import json
import re
import textwrap
import warnings
from dataclasses import dataclass, field
from pathlib import Path

from refluid.errors import FileError

_MOST_REPAIRS = 200
_CODE_MAGICS = "time timeit prun capture debug python python3"
_FILE_MAGICS = ("writefile", "file")
# What IPython takes for a command even without its `%` or `!`.
_COMMANDS = "pip conda cd ls ll pwd cat cp mv rm mkdir rmdir env run time matplotlib load_ext"
_TIMED = re.compile(r"(\s*(?:[\w, ]+=\s*)?)%?(?:time|timeit|prun)\s+(?:-\w ?\d*\s+)*(.*)")
_IPYTHON = re.compile(
    rf"\s*(?:(?P<target>[\w, ]+=)\s*[!%]|[!%?]|[\w.*]+\?\??\s*$|(?:{'|'.join(_COMMANDS.split())})\s)"
)


@dataclass(slots=True)
class Source:
    """The code of one file, as far as it could be read."""

    path: Path
    tree: ast.Module = field(default_factory=lambda: ast.Module([], []))
    unread: list[tuple[int, str]] = field(default_factory=list)  # Lines, and what is wrong there.
    cells: list[tuple[int, int]] = field(default_factory=list)  # First lines, and cells' numbers.

    def where(self, line: int) -> str:
        """The place of a line of the tree, as an editor shows it."""
        for first, number in reversed(self.cells):
            if line >= first:
                return f"{self.path}, cell {number}, line {line - first + 1}"
        return f"{self.path}:{line}"

    def add(self, text: str, offset: int = 0, is_cell: bool = False) -> None:
        """Parse `text`, replacing each line that fails with one that does nothing."""
        lines, faults = text.split("\n"), []
        for _ in range(_MOST_REPAIRS):
            try:
                with warnings.catch_warnings(action="ignore"):  # Such as invalid escapes.
                    tree = ast.parse("\n".join(lines))
            except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
                index = min(getattr(error, "lineno", None) or 1, len(lines)) - 1
                before = lines[index]
                if not (is_cell and _replace_magic(lines, index)):
                    reason = str(getattr(error, "msg", error)).partition(". ")[0]
                    faults.append((offset + index + 1, reason))
                    lines[index] = _placeholder(before)
                if lines[index] == before:
                    break
            else:
                self.tree.body += ast.increment_lineno(tree, offset).body
                self.unread += [(line, f"this line is not Python 3: {why}") for line, why in faults]
                return
        line, why = faults[0] if faults else (offset + 1, "it has too many commands")
        self.unread.append((line, f"this {'cell' if is_cell else 'file'} is not Python 3: {why}"))


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _placeholder(line: str) -> str:
    if line.lstrip().startswith("except"):
        return _indent(line) + "except Exception:"
    return _indent(line) + ("if 1:" if line.rstrip().endswith(":") else "pass")


def _replace_magic(lines: list[str], index: int) -> bool:
    """If the line is IPython's own syntax, leave only the Python in it."""
    if timed := _TIMED.fullmatch(lines[index]):
        lines[index] = timed[1] + timed[2]
        return True
    if not (found := _IPYTHON.match(lines[index])):
        return False
    last = index
    while lines[last].endswith("\\") and last + 1 < len(lines):
        last += 1
    kept = _indent(lines[index]) + (f"{found['target']} None" if found["target"] else "pass")
    lines[index : last + 1] = [kept] + [""] * (last - index)
    return True


def _python_in(cell: str) -> str:
    """Without the lines of cell magics, and empty if one of those takes another language."""
    lines = textwrap.dedent(cell.replace("\r\n", "\n")).split("\n")
    for index, line in enumerate(lines):
        if line.startswith("%%"):
            magic, *arguments = line[2:].split() or [""]
            writes_python = magic in _FILE_MAGICS and any(a.endswith(".py") for a in arguments)
            if not (magic in _CODE_MAGICS.split() or writes_python):
                return ""
            lines[index] = ""
        elif line.strip():
            break
    return "\n".join(re.sub(r"^(>>>|\.\.\.) ", "", line) for line in lines)


def read_notebook(path: Path) -> Source:
    """All code cells, as one module."""
    try:
        notebook = json.loads(path.read_bytes())
        cells = notebook["cells"] if "cells" in notebook else notebook["worksheets"][0]["cells"]
        code = {
            number: "".join(cell["source"] if "source" in cell else cell["input"])
            for number, cell in enumerate(cells, 1)
            if cell["cell_type"] == "code"
        }
    except (ValueError, LookupError, TypeError, RecursionError):
        raise FileError("this is not a notebook, so it was not checked") from None
    source, offset = Source(path), 0
    for number, text in code.items():
        source.cells.append((offset + 1, number))
        source.add(_python_in(text), offset, is_cell=True)
        offset += text.count("\n") + 1
    return source


def read_script(path: Path) -> Source:
    """In the encoding that Python itself would use."""
    data = path.read_bytes()
    declared = re.match(rb"(?:.*\n)??[ \t]*#.*?coding[:=][ \t]*([-\w.]+)", data)
    try:
        text = io.TextIOWrapper(
            io.BytesIO(data), declared[1].decode() if declared else "utf-8-sig"
        ).read()
    except (LookupError, UnicodeError):
        raise FileError(
            "Python 3 cannot decode this file, so it was not checked", fix="save it as UTF-8"
        ) from None
    source = Source(path)
    source.add(text)
    return source
