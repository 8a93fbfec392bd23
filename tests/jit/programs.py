"""Random Python functions with nested control flow on tensors, as text."""

import random


class Writer:
    """Writes `f(x, y)` for x [rows, 3] and y [3]. Tensors have the shape [3], and stay bounded."""

    def __init__(self, seed):
        self.random, self.lines, self.count = random.Random(seed), [], 0

    def pick(self, *options):
        chosen = self.random.choice(options)
        return chosen() if callable(chosen) else chosen

    def name(self):
        return self.pick("a", "b", "c", "box.value", "table['t']")

    def tensor(self, rows):
        return self.pick(
            lambda: f"paddle.tanh({self.name()} + {self.name()})",
            lambda: f"{self.name()} * y - 0.3",
            lambda: f"paddle.sin({self.name()} * (n + 1))",
            lambda: f"{self.pick(*rows)} - {self.name()} * 0.5",
            lambda: f"({self.name()} if {self.simple(rows)} else -y)",
            lambda: f"helper({self.name()}, y)",
            self.name,
        )

    def simple(self, rows):
        return self.pick(
            lambda: f"{self.name()}.sum() > {self.random.uniform(-0.5, 0.5):.2f}",
            lambda: f"{self.pick(*rows)}[{self.random.randrange(3)}] < 0.1",
            lambda: f"n % 2 == {self.random.randrange(2)}",
            lambda: f"len(items) in (1, {self.random.randrange(2, 5)})",
            lambda: f"1 < x.shape[0] <= {self.random.randrange(2, 4)}",
            lambda: self.pick("True", "False", "last is None"),
        )

    def condition(self, rows):
        return self.pick(
            lambda: self.simple(rows),
            lambda: self.simple(rows),
            lambda: f"{self.simple(rows)} and {self.simple(rows)}",
            lambda: f"not {self.simple(rows)} or {self.simple(rows)}",
        )

    def add(self, depth, line):
        self.lines.append("    " * depth + line)

    def assignment(self, rows):
        return self.pick(
            lambda: f"{self.name()} = {self.tensor(rows)}",
            lambda: f"{self.name()} = {self.tensor(rows)}",
            lambda: f"items.append({self.tensor(rows)})",
            lambda: f"last = {self.tensor(rows)}",
            lambda: f"{self.name()} = items[-1] if items else y",
            lambda: f"items += [paddle.cos(row) for row in x if row.sum() > {self.name()}[0]]",
            "a, b = b, a",
            "n += 1",
            "n = n // 2 - 1",
        )

    def loop(self, depth, rows):
        self.count += 1
        name, kind = f"i{self.count}", self.random.randrange(5)
        if kind == 0:
            self.add(depth, f"{name} = 0")
            self.add(depth, f"while {name} < 3 and ({self.condition(rows)}):")
            self.add(depth + 1, f"{name} += 1")
        elif kind == 1:
            self.add(depth, f"for {name} in range({self.pick(2, 6)}):")
        else:
            header, row = [
                (f"{name} in range(x.shape[0])", f"x[{name}]"),
                (f"{name} in x", name),
                (f"_, {name} in enumerate(reversed(x))", name),
            ][kind - 2]
            self.add(depth, f"for {header}:")
            rows = [*rows, row, row]
        self.block(depth + 1, rows, in_loop=True)

    def block(self, depth, rows, in_loop, may_jump=False):
        for _ in range(self.random.randint(1, 3)):
            kind = self.random.random() if depth < 4 and len(self.lines) < 22 else 1
            if kind < 0.3:
                self.add(depth, f"if {self.condition(rows)}:")
                self.block(depth + 1, rows, in_loop, may_jump=True)
            elif kind < (0.55 if not in_loop else 0.4):
                self.loop(depth, rows)
            else:
                self.add(depth, self.assignment(rows))
                continue
            if self.random.random() < 0.35:
                self.add(depth, "else:")
                self.block(depth + 1, rows, in_loop, may_jump=True)
        if may_jump and self.random.random() < 0.5:
            jumps = ["break", "continue"] * 2 * in_loop
            self.add(depth, self.pick(f"return {self.tensor(rows)}, a * n", *jumps))


HEADER = """\
import types

import paddle


def helper(value, y):
    if value.max() > y.max():
        return value * 0.5
    return value + y * 0.25


def f(x, y):
    a, b, c, n, items, last = x[0], y, x.mean(0), 0, [], None
    box, table = types.SimpleNamespace(value=y * 2), {"t": -y}
"""
FOOTER = """\
    if last is not None:
        c = c + last
    return a + b * 2 + c * n + box.value - table["t"], paddle.stack([*items, y]).sum(0)
"""


def random_function(seed):
    """The text of a module with the function `f`."""
    writer = Writer(seed)
    while len(writer.lines) < 10:
        writer.block(1, ["x[0]", "x[-1]"], in_loop=False)
    return HEADER + "\n".join(writer.lines) + "\n" + FOOTER
