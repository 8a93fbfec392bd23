"""Which passes run, and in what order."""

import collections
import os
import sys
from collections.abc import Collection, Mapping

from refluid.ir import Program
from refluid.ir.dataflow import walk
from refluid.ops.autodiff import backward, is_differentiated
from refluid.ops.precision import Policy
from refluid.passes import attention, convolutions, precision, products, slices, training
from refluid.passes.dead_code import remove_dead_code
from refluid.passes.matcher import apply_rewrites
from refluid.passes.merge_updates import merge_updates
from refluid.passes.recompute import recompute_between_checkpoints
from refluid.passes.share_gradients import share_gradients
from refluid.settings import is_plain


def report(counts: Mapping[str, int], forced: bool = False) -> None:
    """Print what each pass changed, if REFLUID_DEBUG_PASSES is set."""
    if forced or os.environ.get("REFLUID_DEBUG_PASSES"):
        for name, count in counts.items():
            if count:
                print(f"{name}: {count} changed", file=sys.stderr)


def optimize_for_run(
    program: Program,
    feeds: Collection[str],
    fetches: Collection[str],
    policy: Policy | None = None,
    stacked: bool = True,
) -> collections.Counter[str]:
    """Rewrite the Executor's own copy of a program, which may train, to give the same results sooner.

    Without `stacked`, no operator does the work of two layers that could be timed apart.
    """
    remove_dead_code(program, fetches)
    ops, kept = list(walk(program.global_block().ops)), {*feeds, *fetches}
    kept |= precision.exact_names(program, policy)
    counts: collections.Counter[str] = collections.Counter()
    passes = [op for op in ops if op.type == backward.type]
    # Fused kernels have first derivatives only.
    if not is_plain() and not any(is_differentiated(op, ops) for op in passes[:-1]):
        if policy is None:  # Its lists may name either operator.
            counts += apply_rewrites(program, [training.fuse_mean_loss], kept)
        rules = [*products.RULES, *attention.RULES, *training.RULES]
        counts += apply_rewrites(program, [*rules, *([] if passes else convolutions.RULES)], kept)
        counts[slices.NAME] = slices.hoist_slices(program, kept)
        remove_dead_code(program, fetches)
        if passes and stacked and policy is None:
            counts += apply_rewrites(program, [products.stack_layers], kept)
    if policy is not None:
        counts[precision.NAME] = precision.lower_precision(program, policy, {*feeds, *fetches})
    share_gradients(program)
    if not is_plain():
        merge_updates(program, fetches)
    recompute_between_checkpoints(program, fetches)
    report(counts)
    return counts
