"""What refluid lacks of a script, a notebook or a model."""

import ast
import functools
import inspect
import json
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import refluid.paddle
from refluid.cli._uses import Use, find_uses
from refluid.errors import FileError, RefluidError, UnsupportedError, nearest
from refluid.formats.content import not_found
from refluid.formats.graph import parse_program
from refluid.io.models import graph_files, read_bytes
from refluid.ir import OPERATORS
from refluid.ir.attributes import complete, refuse_unknown
from refluid.paddle._aliases import FUNCTIONS
from refluid.paddle._finder import explain, load
from refluid.paddle._missing import StandIn

_CODE = (".py", ".ipynb")
_NOT_THE_PROJECT = ("__pycache__", "site-packages", "node_modules")


class Gap(NamedTuple):
    cause: str
    fix: str | None = None


@functools.cache
def _resolve(name: str) -> Any:
    """What a dotted name stands for, or the Gap at its first part that is missing."""
    parent, _, last = name.rpartition(".")
    if not parent:
        return refluid.paddle
    owner = _resolve(parent)
    if isinstance(owner, Gap):
        return owner
    if parent in FUNCTIONS:
        owner = load(parent)
    try:
        found = getattr(owner, last)
    except (AttributeError, ImportError):
        cause, fix = explain(name)
        if fix is None and (close := nearest(last, dir(owner))):
            fix = f"did you mean `{parent}.{close}`?"
        return Gap(cause, fix)
    return Gap(*found._feature.explain(name)) if isinstance(found, StandIn) else found


def _keyword_gaps(use: Use, function: Any) -> Iterator[Gap]:
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters.values()):
        for keyword in use.keywords:
            if keyword not in parameters:
                close = nearest(keyword, parameters)
                yield Gap(
                    f"`{use.name}` takes no `{keyword}`", close and f"did you mean `{close}`?"
                )


def _operator_gap(op_type: str) -> Gap:
    close = nearest(op_type, OPERATORS)
    return Gap(f"refluid has no operator `{op_type}`", close and f"the nearest is `{close}`")


def _code_gaps(source: str | bytes) -> Iterator[tuple[int, Gap]]:
    try:
        with warnings.catch_warnings(action="ignore"):  # Such as invalid escapes in old strings.
            tree = ast.parse(source)
    except (SyntaxError, ValueError) as error:
        reason = str(getattr(error, "msg", error)).partition(". ")[0]
        yield (
            getattr(error, "lineno", None) or 1,
            Gap(
                f"this is not Python 3, so it was not checked: {reason}",
                "convert it, and save it as UTF-8",
            ),
        )
        return
    for use in sorted(find_uses(tree)):
        if use.is_operator:
            if use.name not in OPERATORS:
                yield use.line, _operator_gap(use.name)
        elif isinstance(found := _resolve(use.name), Gap):
            yield use.line, found
        elif use.keywords:
            yield from ((use.line, gap) for gap in _keyword_gaps(use, found))


def _notebook_gaps(path: Path) -> Iterator[tuple[str, Gap]]:
    try:
        cells = list(enumerate(json.loads(path.read_bytes())["cells"], 1))
        code = {n: "".join(cell["source"]) for n, cell in cells if cell["cell_type"] == "code"}
    except (ValueError, KeyError, TypeError):
        raise FileError("this is not a notebook of format 4, so it was not checked") from None
    lines = [
        (f"{path}, cell {number}, line {index}", re.sub(r"^(\s*)[%!?].*", r"\1pass", line))
        for number, text in code.items()
        if not text.startswith("%%")
        for index, line in enumerate(text.split("\n"), 1)
    ]
    for number, gap in _code_gaps("\n".join(line for _, line in lines)):
        yield lines[min(number, len(lines)) - 1][0], gap


def _model_gaps(path: Path) -> Iterator[tuple[str, Gap]]:
    for block in parse_program(read_bytes(path), "the graph").blocks:
        for index, op in enumerate(block.ops):
            where = f"{path}, block {block.idx}, operator {index}"
            if op.type in ("feed", "fetch"):
                continue
            if op.type not in OPERATORS:
                yield where, _operator_gap(op.type)
                continue
            try:
                refuse_unknown(op.definition, op.attrs, [s for s in op.inputs if op.inputs[s]])
                complete(op.definition, op.attrs)
            except RefluidError as error:
                yield where, Gap(f"{op.type} {error.cause}", error.fix)


def files_to_check(path: Path) -> list[Path]:
    """A script, a model by any of its names, or all the scripts, notebooks and models of a folder."""
    if path.is_dir():
        found = []
        for folder, inner, names in os.walk(path):
            inner[:] = sorted(
                name for name in inner if name[0] != "." and name not in _NOT_THE_PROJECT
            )
            wanted = [n for n in sorted(names) if n.endswith((*_CODE, ".pdmodel", "__model__"))]
            found += [Path(folder, name) for name in wanted if not name.startswith("._")]
        found = found or graph_files(path)
        if not found:
            raise FileError(f"{path} holds no Python file, notebook or model")
        return found
    if path.exists():
        return [path]
    if graphs := graph_files(path):
        return graphs
    raise not_found(path)


def gaps_in(path: Path) -> Iterator[tuple[str, Gap]]:
    """Each gap, and where it is. A file that cannot be read is itself a gap."""
    try:
        if path.suffix == ".ipynb":
            yield from _notebook_gaps(path)
        elif path.suffix == ".py" or _starts_like_a_script(path):
            yield from ((f"{path}:{line}", gap) for line, gap in _code_gaps(path.read_bytes()))
        else:
            yield from _model_gaps(path)
    except (FileError, UnsupportedError) as error:
        yield str(path), Gap(error.cause, error.fix)
    except OSError as error:
        yield str(path), Gap(f"this cannot be read: {error.strerror}")


def _starts_like_a_script(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"#!"
