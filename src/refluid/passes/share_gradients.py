"""In a job of several processes, each backward pass is followed by the averaging of its gradients."""

import os

from refluid.ir import Annotation, Operator, Program, VarType
from refluid.ir.dataflow import is_persistable, walk
from refluid.ops.autodiff import backward
from refluid.ops.collective import world
from refluid.ops.collective.operators import average_gradients
from refluid.passes.schedule import updates_in_place

# Whether the workers of a job train the program together.
SHARES_GRADIENTS = Annotation("shares gradients", False)


def trains_together(program: Program) -> bool:
    """Whether the program updates weights, and fleet or `--nproc` has asked for shared ones."""
    asked = SHARES_GRADIENTS.of(program) or "REFLUID_NPROC" in os.environ
    return asked and world.size() > 1 and any(map(updates_in_place, program.global_block().ops))


def share_gradients(program: Program) -> None:
    """Rewrite the Executor's own copy of a program."""
    if not trains_together(program):
        return
    for op in [op for op in walk(program.global_block().ops) if op.type == backward.type]:
        block, pairs = op.block, zip(op.inputs["X"], op.outputs["Grads"], strict=True)
        if names := [grad for source, grad in pairs if is_persistable(block, source)]:
            sparse = [
                i for i, n in enumerate(names) if block.resolve(n).type == VarType.SELECTED_ROWS
            ]
            slots = {"X": names}, {"Out": names}
            shared = Operator(
                block, average_gradients.type, *slots, {"sparse": sparse}, op.role, op.source
            )
            block.add(shared, op.idx + 1)
