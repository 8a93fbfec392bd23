"""What the tests use: read from their source, and from the graphs of the parity table."""

import ast
import contextlib
import functools
import inspect
import pathlib
import sys
from types import ModuleType

from parity import store

from refluid.formats.graph import parse_program
from refluid.ir import OpDef
from refluid.ir.dataflow import has_effect, slice_for, walk, writes
from surface.public import resolve

TESTS = pathlib.Path(__file__).parents[1]
# Tests also get these two from each other, and from fixtures.
USUAL = {"paddle": "paddle", "fluid": "paddle.fluid"}


def _path(node, meanings):
    if isinstance(node, ast.Attribute):
        owner = _path(node.value, meanings)
        return owner and f"{owner}.{node.attr}"
    return meanings.get(node.id) if isinstance(node, ast.Name) else None


def _bindings(node, meanings):
    if isinstance(node, ast.Import):
        yield from ((alias.asname, alias.name) for alias in node.names if alias.asname)
    elif isinstance(node, ast.ImportFrom):
        yield from ((a.asname or a.name, f"{node.module}.{a.name}") for a in node.names)
    elif isinstance(node, ast.Assign):
        sides = (getattr(side, "elts", [side]) for side in (node.targets[0], node.value))
        for target, value in zip(*sides, strict=False):
            if isinstance(target, ast.Name):
                yield target.id, _path(value, meanings)


def _words(nodes):
    texts = (node.value for node in nodes if isinstance(node, ast.Constant))
    return {word for text in texts if isinstance(text, str) for word in text.split()}


def read(source):
    """The objects that a test file refers to, and the strings that it holds.

    A table of names counts too: its words are looked up in each module that is given to `getattr`.
    """
    nodes, meanings = list(ast.walk(ast.parse(source))), dict(USUAL)
    for node in nodes:
        for name, path in _bindings(node, meanings):
            if path and path.partition(".")[0] in ("paddle", "refluid"):
                meanings[name] = path
    identities = [n for n in nodes if isinstance(n, ast.Compare) and isinstance(n.ops[0], ast.Is)]
    only_named = {side for test in identities for side in (test.left, *test.comparators)}
    paths = {_path(node, meanings) for node in nodes if node not in only_named}
    lookups = [
        n for n in nodes if isinstance(n, ast.Call) and getattr(n.func, "id", "") == "getattr"
    ]
    for home in {_path(call.args[0], meanings) for call in lookups} - {None}:
        paths |= {f"{home}.{word}" for word in _words(nodes) if word.isidentifier()}
    strings = {n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)}
    return [resolve(path) for path in paths if path], strings


@functools.cache
def _sources():
    files = [path for path in TESTS.rglob("*.py") if path.parent.name != "surface"]
    return [read(path.read_text("utf-8")) for path in files]


@contextlib.contextmanager
def _noting(looked_up):
    """Record every attribute that is read from one of Paddle's modules."""

    class Noting(ModuleType):
        def __getattribute__(self, name):
            looked_up.append(value := super().__getattribute__(name))
            return value

    served = (
        m for name, m in sys.modules.items() if name.startswith(("refluid.api.", "refluid.paddle"))
    )
    modules = [module for module in served if type(module) is ModuleType]
    for module in modules:
        module.__class__ = Noting
    try:
        yield
    finally:
        for module in modules:
            module.__class__ = ModuleType


@functools.cache
def _parity_table():
    """What building every row looks up in Paddle's modules, and the operators that it compares."""
    looked_up, types = [], set()

    for name, case in store.all_cases().items():
        with (
            _noting(looked_up),
            case.declared() as (program, _, _, outputs),
        ):
            types |= _live_types(program, [output.name for output in outputs])
        recording = store.recording(name)
        types |= _live_types(parse_program(recording["program"].tobytes()), recording["names"])
    return looked_up, types


@functools.cache
def _used():
    found = [value for values, _ in _sources() for value in values] + _parity_table()[0]
    # A base class is tested through its subclasses.
    return found + [base for value in found if inspect.isclass(value) for base in value.__mro__]


def tested_objects():
    """The ids of the functions and classes that some test uses."""
    return {id(inspect.unwrap(value)) for value in _used() if callable(value)}


def _live_types(program, results):
    ops = program.global_block().ops
    wanted = [*results, *(name for op in ops if has_effect(op) for name in writes(op))]
    return {op.type for op in walk(slice_for(ops, wanted))}


def tested_operators():
    """The types that a recorded result depends on, and those that other tests name."""
    types = {value.type for value in _used() if isinstance(value, OpDef)}
    types |= {getattr(value, "__name__", None) for value in _used() if inspect.isfunction(value)}
    types |= {text for _, strings in _sources() for text in strings}
    return types | _parity_table()[1]
