"""The workers of a job begin to train from the same state, however each came by its own."""

import weakref

import torch

from refluid.ir import Program
from refluid.ops.collective.buckets import take_from_first
from refluid.values import Scope

_agreed: weakref.WeakKeyDictionary[Scope, set[str]] = weakref.WeakKeyDictionary()


def agree_on_state(program: Program, scope: Scope) -> None:
    """Before a variable's first training step, it takes the value that it has on worker 0."""
    agreed = _agreed.setdefault(scope, set())
    variables = program.global_block().vars
    if names := sorted(n for n, v in variables.items() if v.persistable and n not in agreed):
        take_from_first([v for v in map(scope.read, names) if isinstance(v, torch.Tensor)])
        agreed.update(names)
