"""The rewriting of a function's syntax tree, so that its control flow calls functions of ours.

The body of each `if` and loop becomes a nested function, in which all the local variables are
`nonlocal`. Every node keeps its place in the user's file, so errors show the user's own lines.

    if x.sum() > 0:          def _refluid_then():
        return x                 return _refluid_frame.return_(x)
    return -x                _refluid_frame.if_(x.sum() > 0, _refluid_then)
                             def _refluid_rest():
                                 return _refluid_frame.return_(-x)
                             _refluid_frame.unless_jumped(_refluid_rest)
                             return _refluid_frame.result
"""

import ast
import copy
from collections.abc import Iterator, Sequence
from typing import TypeVar

from refluid.jit.state import GENERATED

RUNTIME, _FRAME, _ITEM = (GENERATED + name for name in ("runtime", "frame", "item"))

_SCOPES = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef
_LOOPS = ast.For, ast.While
_SUSPENDS = ast.Yield, ast.YieldFrom, ast.Await
_Node = TypeVar("_Node", bound=ast.AST)


def _own_nodes(*nodes: ast.AST) -> Iterator[ast.AST]:
    """These nodes and those below them, but for what is inside a nested function or class."""
    for node in nodes:
        yield node
        if isinstance(node, ast.comprehension):
            yield from _own_nodes(node.iter, *node.ifs)
        elif not isinstance(node, _SCOPES):
            yield from _own_nodes(*ast.iter_child_nodes(node))


def _bound_name(node: ast.AST) -> str | None:
    match node:
        case ast.Name(ctx=ast.Store() | ast.Del()):
            return node.id
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.ExceptHandler():
            return node.name
        case ast.MatchAs() | ast.MatchStar():
            return node.name
        case ast.MatchMapping():
            return node.rest
        case ast.alias():
            return node.asname or node.name.partition(".")[0]
    return None


def _has(node: ast.AST, *kinds: type[ast.AST]) -> bool:
    return any(isinstance(inner, kinds) for inner in _own_nodes(node))


def _is_movable(node: ast.AST) -> bool:
    """Whether the parts of an expression mean the same inside a lambda."""
    return not _has(node, ast.NamedExpr, *_SUSPENDS)


def _loop_jumps(*nodes: ast.AST) -> Iterator[ast.AST]:
    """The `break` and `continue` statements that belong to the loop around these nodes."""
    for node in nodes:
        if isinstance(node, ast.Break | ast.Continue):
            yield node
        elif not isinstance(node, _SCOPES):
            inner = node.orelse if isinstance(node, _LOOPS) else ast.iter_child_nodes(node)
            yield from _loop_jumps(*inner)


def _may_jump(*nodes: ast.AST) -> bool:
    return any(_has(node, ast.Return) for node in nodes) or any(_loop_jumps(*nodes))


def _is_endless(node: ast.stmt) -> bool:
    """Whether this is a `while True` that only `return` leaves."""
    if not (isinstance(node, ast.While) and isinstance(node.test, ast.Constant)):
        return False
    breaks = (isinstance(jump, ast.Break) for jump in _loop_jumps(*node.body))
    return bool(node.test.value) and not any(breaks)


def _at(place: ast.AST, node: _Node) -> _Node:
    return ast.fix_missing_locations(ast.copy_location(node, place))


def _name(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _call(owner: str, method: str, place: ast.expr | ast.stmt, *args: ast.expr) -> ast.Call:
    # Python gives a method call the last line of the method's name, which must be the first here.
    function = _at(place, ast.Attribute(_name(owner), method, ast.Load()))
    function.end_lineno, function.end_col_offset = place.lineno, place.col_offset
    return _at(place, ast.Call(function, list(args), []))


def _runtime(method: str, place: ast.expr | ast.stmt, *args: ast.expr) -> ast.Call:
    return _call(RUNTIME, method, place, *args)


def _parameters(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def _lazy(value: ast.expr, *parameters: str) -> ast.Lambda:
    return _at(value, ast.Lambda(_parameters(*parameters), value))


class _Expressions(ast.NodeTransformer):
    """Rewrites expressions, and the statements that hold no others. Blocks stay Python's own."""

    def __init__(self, arguments: ast.arguments) -> None:
        first = [*arguments.posonlyargs, *arguments.args][:1]
        self._self = first[0].arg if first else None

    def condition(self, node: ast.expr) -> ast.expr:
        """An expression of which only the truth is used."""
        if isinstance(node, ast.BoolOp) and _is_movable(node):
            return self._short_circuit(node, list(map(self.condition, node.values)))
        return _runtime("truth", node, self.visit(node))

    def _short_circuit(self, node: ast.BoolOp, values: list[ast.expr]) -> ast.expr:
        if len(values) == 1:
            return values[0]
        rest = _lazy(self._short_circuit(node, values[1:]))
        return _runtime("both" if isinstance(node.op, ast.And) else "either", node, values[0], rest)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        if not _is_movable(node):
            return self.generic_visit(node)
        return self._short_circuit(node, list(map(self.visit, node.values)))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if not isinstance(node.op, ast.Not):
            return self.generic_visit(node)
        return _runtime("negation", node, self.condition(node.operand))

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if not _is_movable(node):
            return self.generic_visit(node)
        sides = (_lazy(self.visit(side)) for side in (node.body, node.orelse))
        return _runtime("conditional", node, self.condition(node.test), *sides)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        is_order = isinstance(node.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE)
        if is_order if len(node.ops) == 1 else not _is_movable(node):
            return self.generic_visit(node)
        args = [self.visit(node.left)]
        for index, (kind, right) in enumerate(zip(node.ops, node.comparators, strict=True)):
            operand = self.visit(right)
            args += [ast.Constant(type(kind).__name__), _lazy(operand) if index else operand]
        return _runtime("compare", node, *args)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        builtin = node.func.id if isinstance(node.func, ast.Name) and not node.args else None
        if builtin == "super" and self._self is not None:
            node.args = [_name("__class__"), _name(self._self)]
            return _at(node, node)
        if builtin in ("locals", "vars"):
            return _runtime("own_variables", node, node)
        node.func = _runtime("callee", node.func, node.func)
        return _runtime("called", node, node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        node.value = _runtime("subscripted", node.value, node.value)
        return node

    def _items(self, element: ast.expr, clauses: Sequence[ast.comprehension]) -> ast.expr:
        """An iterator over what a comprehension gives."""
        clause, *inner = clauses
        found = self._items(element, inner) if inner else self.visit(element)
        items: ast.expr = ast.List([ast.Starred(found, ast.Load()) if inner else found], ast.Load())
        for test in reversed(clause.ifs):
            sides = _lazy(_at(element, items)), _lazy(_at(test, ast.List([], ast.Load())))
            items = _runtime("conditional", test, self.condition(test), *sides)
        once = ast.comprehension(clause.target, ast.Tuple([_name(_ITEM)], ast.Load()), [], 0)
        bound = ast.Subscript(ast.ListComp(items, [once]), ast.Constant(0), ast.Load())
        produce = _lazy(_at(element, bound), _ITEM)
        return _runtime("each", clause.iter, self.visit(clause.iter), produce)

    def visit_GeneratorExp(self, node: ast.GeneratorExp | ast.ListComp) -> ast.AST:
        if not _is_movable(node) or any(clause.is_async for clause in node.generators):
            return self.generic_visit(node)
        items = self._items(node.elt, node.generators)
        if isinstance(node, ast.GeneratorExp):
            return items
        return _at(node, ast.List([ast.Starred(items, ast.Load())], ast.Load()))

    visit_ListComp = visit_GeneratorExp

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        node.test = _runtime("asserted", node.test, self.condition(node.test))
        return node

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        self.generic_visit(node)
        node.exc = node.exc and _runtime("raising", node, node.exc)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        """A `nonlocal` name takes no annotation."""
        if node.value is None:
            return _at(node, ast.Pass())
        return _at(node, ast.Assign([self.visit(node.target)], self.visit(node.value)))

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return rewritten(node)

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        node.body = self.visit(node.body)
        return node

    def visit_ClassDef(self, node: ast.AST) -> ast.AST:
        """Methods are converted when they are called, and patterns take only their own syntax."""
        return node

    visit_AsyncFunctionDef = visit_MatchValue = visit_MatchMapping = visit_ClassDef


class _Statements:
    """Rewrites the blocks of one function."""

    def __init__(self, function: ast.FunctionDef) -> None:
        self._expressions = _Expressions(function.args)
        nodes = list(_own_nodes(*function.body))
        self._globals = {n for node in nodes if isinstance(node, ast.Global) for n in node.names}
        self._outer = {n for node in nodes if isinstance(node, ast.Nonlocal) for n in node.names}
        arguments = {
            node.arg for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg)
        }
        bound = {name for name in map(_bound_name, nodes) if name is not None}
        self._locals = sorted((arguments | bound) - self._globals - self._outer)

    def _declarations(self, shared: Sequence[str]) -> list[ast.stmt]:
        names = sorted({*shared, *self._outer})
        found: list[ast.stmt] = [ast.Global(sorted(self._globals))] if self._globals else []
        return [*found, ast.Nonlocal(names)] if names else found

    def body(self, function: ast.FunctionDef) -> list[ast.stmt]:
        first, last = function.body[0], function.body[-1]
        # Nothing reads the local variables after a `return`, unless a `finally` does.
        has_finally = any(getattr(node, "finalbody", None) for node in _own_nodes(*function.body))
        variables = ast.Tuple([_name(name) for name in self._locals if not has_finally], ast.Load())
        frame = _runtime("Frame", first, _lazy(_at(first, variables)))
        # An assignment that never runs makes each name local, for the nested functions to share.
        unused: list[ast.expr] = [ast.Name(name, ast.Store()) for name in (_FRAME, *self._locals)]
        start = [
            *self._declarations(()),
            ast.If(ast.Constant(False), [ast.Assign(unused, ast.Constant(None))], []),
            ast.Assign([ast.Name(_FRAME, ast.Store())], frame),
        ]
        ending = [] if _is_endless(last) else [_at(last, ast.Return(None))]
        result = ast.Return(ast.Attribute(_name(_FRAME), "result", ast.Load()))
        statements = self._block([*function.body, *ending])
        return [*(_at(first, node) for node in start), *statements, _at(last, result)]

    def _block(self, statements: Sequence[ast.stmt]) -> list[ast.stmt]:
        found: list[ast.stmt] = []
        for index, statement in enumerate(statements):
            jumps, rest = _may_jump(statement), statements[index + 1 :]
            found += self._statement(statement)
            if isinstance(statement, ast.Return | ast.Break | ast.Continue):
                break
            if jumps and rest:
                return [*found, *self._unless_jumped(rest)]
        return found

    def _unless_jumped(self, rest: Sequence[ast.stmt]) -> list[ast.stmt]:
        return self._framed("unless_jumped", rest[0], [], rest=self._block(rest))

    def _framed(
        self,
        method: str,
        place: ast.expr | ast.stmt,
        args: list[ast.expr],
        **bodies: list[ast.stmt],
    ) -> list[ast.stmt]:
        """A nested function for each of `bodies`, and the call of the Frame's method with them."""
        found: list[ast.stmt] = []
        for role, body in bodies.items():
            if body:
                parameters = _parameters(_ITEM) if role == "turn" else _parameters()
                body = [*self._declarations(self._locals), *body]
                found.append(_at(place, ast.FunctionDef(GENERATED + role, parameters, body, [])))
                args = [*args, _name(GENERATED + role)]
        return [*found, _at(place, ast.Expr(_call(_FRAME, method, place, *args)))]

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        visit, condition = self._expressions.visit, self._expressions.condition
        match node:
            case ast.If():
                then, orelse = self._block(node.body), self._block(node.orelse)
                return self._framed(
                    "if_", node.test, [condition(node.test)], then=then, orelse=orelse
                )
            case ast.While():
                test: list[ast.stmt] = [_at(node.test, ast.Return(condition(node.test)))]
                body, orelse = self._block(node.body), self._block(node.orelse)
                return self._framed("while_", node.test, [], test=test, body=body, orelse=orelse)
            case ast.For():
                binding = _at(node.target, ast.Assign([visit(node.target)], _name(_ITEM)))
                turn, orelse = [binding, *self._block(node.body)], self._block(node.orelse)
                return self._framed("for_", node.iter, [visit(node.iter)], turn=turn, orelse=orelse)
            case ast.Return():
                value = [] if node.value is None else [visit(node.value)]
                return [_at(node, ast.Return(_call(_FRAME, "return_", node, *value)))]
            case ast.Break() | ast.Continue():
                method = "break_" if isinstance(node, ast.Break) else "continue_"
                return [_at(node, ast.Return(_call(_FRAME, method, node)))]
            case ast.Global() | ast.Nonlocal():
                return [_at(node, ast.Pass())]
            case ast.With():
                node.items, node.body = list(map(visit, node.items)), self._block(node.body)
            case ast.Match():
                node.subject = visit(node.subject)
                for option in node.cases:
                    option.body = self._block(option.body)
            case ast.Try() | ast.TryStar():
                self._try(node)
            case _:
                return [visit(node)]
        return [node]

    def _try(self, node: ast.Try | ast.TryStar) -> None:
        is_guarded = node.orelse and _may_jump(*node.body)
        node.orelse = self._unless_jumped(node.orelse) if is_guarded else self._block(node.orelse)
        node.body, node.finalbody = self._block(node.body), self._block(node.finalbody)
        for handler in node.handlers:
            check = ast.Expr(_runtime("handling", handler.body[0]))
            handler.body = [_at(handler, check), *self._block(handler.body)]
        if node.handlers:
            guard = ast.withitem(_runtime("catching", node))
            node.body = [_at(node, ast.With([guard], node.body))]


def rewritten(function: ast.FunctionDef) -> ast.FunctionDef:
    """A copy of a function's tree, converted. A generator keeps Python's own statements."""
    function = copy.deepcopy(function)
    nodes = list(_own_nodes(*function.body))
    has_blocks = any(isinstance(node, (ast.If, ast.Try, *_LOOPS)) for node in nodes)
    if has_blocks and not any(isinstance(node, _SUSPENDS) for node in nodes):
        function.body = _Statements(function).body(function)
    else:
        function.body = list(map(_Expressions(function.args).visit, function.body))
    return function
