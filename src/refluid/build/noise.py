"""Dropout."""

from dataclasses import dataclass

from refluid.build.support import program_seed
from refluid.ir import Mode, Variable, current_builder, emit
from refluid.ops.nn import dropout as ops

__all__ = ["dropout"]


@dataclass
class Phase:
    """Whether Fluid's `dropout` trains in imperative code, where it has no Layer to ask."""

    training: bool = True  # What the latest Layer.train or Layer.eval said.


mode = Phase()


def dropout(
    x: Variable,
    dropout_prob: float,
    is_test: bool = False,
    seed: int | None = None,
    name: str | None = None,
    dropout_implementation: str = "downgrade_in_infer",
) -> Variable:
    """In training, zero each element with the probability `dropout_prob`.

    Outside a plain Program it also tests after any Layer's `eval`, as on Fluid.

    Args:
        is_test: drop nothing.
        seed: if not 0, it fixes the numbers that are drawn.
        dropout_implementation: "downgrade_in_infer" multiplies by 1 - dropout_prob when testing.
            "upscale_in_train" divides by that in training.
    """
    is_test = is_test or not (mode.training or current_builder().mode is Mode.STATIC)
    return drop(x, dropout_prob, is_test, seed, name, dropout_implementation)


def drop(
    x: Variable,
    dropout_prob: float,
    is_test: bool,
    seed: int | None = None,
    name: str | None = None,
    dropout_implementation: str = "downgrade_in_infer",
) -> Variable:
    """`dropout`, with the choice between training and testing made."""
    chosen = program_seed(seed)
    return emit(
        ops.dropout,
        x,
        dropout_prob=dropout_prob,
        is_test=is_test,
        fix_seed=bool(chosen) or seed is not None,
        seed=chosen,
        dropout_implementation=dropout_implementation,
        name=name,
    )
