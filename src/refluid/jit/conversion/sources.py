"""From a function's code to its syntax tree, and from the rewritten tree back to code."""

import ast
import dis
import functools
import linecache
import types
from collections.abc import Iterator
from typing import NamedTuple

from refluid.jit.conversion.rewriting import RUNTIME, rewritten
from refluid.jit.state import GENERATED

_LAMBDA = "<lambda>"


class _File(NamedTuple):
    functions: dict[tuple[str, int], list[ast.FunctionDef | ast.Lambda]]  # By name and first line.
    codes: list[types.CodeType]


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    for const in code.co_consts:
        if isinstance(const, types.CodeType):
            yield const
            yield from _nested(const)


@functools.lru_cache(maxsize=256)
def _parsed(text: str) -> _File:
    try:
        tree = ast.parse(text)
        found = _File({}, list(_nested(compile(tree, "", "exec", dont_inherit=True))))
    except SyntaxError:  # A notebook's cell may hold more than Python.
        return _File({}, [])
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            line = min([node.lineno, *(part.lineno for part in node.decorator_list)])
            found.functions.setdefault((node.name, line), []).append(node)
        elif isinstance(node, ast.Lambda):
            found.functions.setdefault((_LAMBDA, node.lineno), []).append(node)
    return found


def _outline(code: types.CodeType) -> object:
    """What a function is made of, however the code around it was compiled."""
    parts = [code, *_nested(code)]
    consts = [c for part in parts for c in part.co_consts if isinstance(c, int | float | str)]
    steps = [step for part in parts for step in dis.get_instructions(part)]
    operators = [step.argrepr for step in steps if step.opname in ("BINARY_OP", "COMPARE_OP")]
    return code.co_name, [part.co_names for part in parts], consts, operators


def _spans(node: ast.FunctionDef | ast.Lambda, code: types.CodeType) -> bool:
    """Whether `code` is that of this lambda, and not of another on the same line."""
    if isinstance(node, ast.FunctionDef):
        return True
    start = node.body.lineno, node.body.col_offset
    end = node.body.end_lineno or 0, node.body.end_col_offset or 0
    places = [(line, column) for line, _, column, last in code.co_positions() if line and last]
    return all(start <= (line, column or 0) <= end for line, column in places)


def source_tree(function: types.FunctionType) -> ast.FunctionDef | None:
    """The function as its file has it; None if there is no file, or it has changed since."""
    code = function.__code__
    file = _parsed("".join(linecache.getlines(code.co_filename, function.__globals__)))
    candidates = file.functions.get((code.co_name, code.co_firstlineno), [])
    found = [node for node in candidates if len(candidates) == 1 or _spans(node, code)]
    if not found:
        return None
    node = max(found, key=lambda node: node.col_offset)
    # Test runners rewrite `assert` statements, so code that has one cannot be compared.
    has_assert = any(isinstance(inner, ast.Assert) for inner in ast.walk(node))
    twins = (twin for twin in file.codes if twin.co_firstlineno == code.co_firstlineno)
    if not has_assert and _outline(code) not in map(_outline, twins):
        return None
    body: list[ast.stmt] = (
        node.body if isinstance(node, ast.FunctionDef) else [ast.Return(node.body)]
    )
    name = node.name if isinstance(node, ast.FunctionDef) else "function"
    tree = ast.copy_location(ast.FunctionDef(name, node.args, body, []), node)
    return ast.fix_missing_locations(tree)


def _renamed(code: types.CodeType, like: types.CodeType) -> types.CodeType:
    """In a traceback, each part of a function has the name of the whole."""
    consts = tuple(
        _renamed(const, like if const.co_name.startswith(GENERATED) else const)
        if isinstance(const, types.CodeType)
        else const
        for const in code.co_consts
    )
    return code.replace(co_consts=consts, co_name=like.co_name, co_qualname=like.co_qualname)


def converted_code(function: types.FunctionType) -> types.CodeType | None:
    """Code that does the same, and has RUNTIME among its free variables. None without a source."""
    code, tree = function.__code__, source_tree(function)
    if tree is None:
        return None
    tree = rewritten(tree)
    tree.name = GENERATED + "function"  # Its own name must stay a global, for recursion.
    # It is compiled, never run, inside a function and a class that give names their meaning.
    *scopes, _ = code.co_qualname.split(".")
    owners = [a for a, b in zip(scopes, [*scopes[1:], ""], strict=False) if "<" not in a + b]
    variables = ", ".join([RUNTIME, *code.co_freevars])
    owner = owners[-1] if owners else "_"
    module = ast.parse(f"def outer({variables}):\n global _\n class _: pass")
    outer = module.body[0]
    assert isinstance(outer, ast.FunctionDef) and isinstance(outer.body[1], ast.ClassDef)
    outer.body[1].name, outer.body[1].body = owner, [tree]
    is_free = owner in code.co_freevars
    outer.body[0] = ast.copy_location(ast.Pass() if is_free else ast.Global([owner]), outer)
    compiled = compile(module, code.co_filename, "exec", dont_inherit=True)
    return _renamed(next(c for c in _nested(compiled) if c.co_name == tree.name), code)
