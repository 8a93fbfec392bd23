"""The Paddle names that Python code uses, found without running it."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

_CATCH_ABSENCE = {"ImportError", "ModuleNotFoundError", "AttributeError"}
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


class Use(NamedTuple):
    line: int
    name: str  # Dotted and in full, such as "paddle.fluid.layers.fc"; or an operator's type.
    keywords: tuple[str, ...] = ()  # Those that it is called with.
    is_operator: bool = False


def _is_paddle(name: str) -> bool:
    return name.partition(".")[0] == "paddle"


def _imports(node: ast.AST) -> Iterator[tuple[str, str, str]]:
    """For each Paddle name that a statement imports: it, the name that is bound, and to what."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            if _is_paddle(alias.name):
                yield alias.name, alias.asname or "paddle", alias.name if alias.asname else "paddle"
    elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
        for alias in node.names:
            full = f"{node.module}.{alias.name}".removesuffix(".*")
            full = "paddle.fluid" if full == "refluid.fluid" else full.removeprefix("refluid.")
            if _is_paddle(full):
                yield full, alias.asname or alias.name, full


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a module or a function, without those inside its functions and classes."""
    pending = list(ast.iter_child_nodes(scope))[::-1]
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, (*_SCOPES, ast.ClassDef)):
            pending += list(ast.iter_child_nodes(node))[::-1]


def _dotted(node: ast.AST, meanings: dict[str, str]) -> str | None:
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    if isinstance(node, ast.Name) and node.id in meanings:
        return ".".join([meanings[node.id], *parts[::-1]])
    return None


def _meanings(scope: ast.AST, outer: dict[str, str]) -> dict[str, str]:
    """Which names stand for Paddle's in a scope. One that is also bound to other things does not."""
    meanings, aliases, others = dict(outer), set(), set()
    for node in _own_nodes(scope):
        meanings |= {bound: meant for _, bound, meant in _imports(node)}
        if isinstance(node, ast.Assign) and (meant := _dotted(node.value, meanings)):
            for target in node.targets:
                if isinstance(target, ast.Name) and meanings.setdefault(target.id, meant) == meant:
                    aliases.add(target)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node not in aliases:
            others.add(node.id)
        elif isinstance(node, ast.arg):
            others.add(node.arg)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            others.add(node.name)
    return {name: meant for name, meant in meanings.items() if name not in others}


def _tried(node: ast.AST) -> list[ast.stmt]:
    """The statements that the script itself expects some Paddle to fail on."""
    if not isinstance(node, ast.Try):
        return []
    caught = [handler.type for handler in node.handlers]
    if any(
        kind and _CATCH_ABSENCE & {getattr(n, "id", "") for n in ast.walk(kind)} for kind in caught
    ):
        return node.body
    return [line for line in node.body if isinstance(line, ast.Import | ast.ImportFrom) and caught]


def _operator_type(call: ast.Call) -> str | None:
    if getattr(call.func, "attr", "") in ("append_op", "_prepend_op", "_insert_op"):
        for given in [*call.args[:2], *(k.value for k in call.keywords if k.arg == "type")]:
            if isinstance(given, ast.Constant) and isinstance(given.value, str):
                return given.value
    return None


def find_uses(tree: ast.Module) -> Iterator[Use]:
    pending: list[tuple[ast.AST, dict[str, str]]] = [(tree, {})]
    while pending:
        node, meanings = pending.pop()
        children, line = list(ast.iter_child_nodes(node)), getattr(node, "lineno", 0)
        if isinstance(node, (ast.Module, *_SCOPES)):
            meanings = _meanings(node, meanings)
        yield from (Use(line, name) for name, _, _ in _imports(node))
        if isinstance(node, ast.Call):
            if op_type := _operator_type(node):
                yield Use(line, op_type, is_operator=True)
            if name := _dotted(node.func, meanings):
                yield Use(line, name, tuple(k.arg for k in node.keywords if k.arg))
                children.remove(node.func)
        is_read = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)
        if is_read and (name := _dotted(node, meanings)):
            yield Use(line, name)
            continue
        skipped = _tried(node)
        pending += [(child, meanings) for child in children if child not in skipped]
