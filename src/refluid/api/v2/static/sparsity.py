"""`paddle.static.sparsity`: pruning a Program's weights to n zeros in every m, and keeping them so."""

from collections.abc import Iterable

import numpy as np

from refluid.api.fluid.contrib.sparsity import Array, MaskAlgo, calculate_density, create_mask
from refluid.api.v2.nn.functional.support import chosen
from refluid.build.parameters import state
from refluid.build.training.backward import Named
from refluid.build.training.optimizer import Optimizer, Parameters
from refluid.build.training.support import Pair
from refluid.errors import ProgramError
from refluid.ir import (
    Operator,
    OpRole,
    Program,
    Variable,
    default_main_program,
    default_startup_program,
    emit,
    program_guard,
)
from refluid.ir.program import Annotation
from refluid.ops.math.elementwise import elementwise_mul

__all__ = [
    "calculate_density",
    "decorate",
    "prune_model",
    "reset_excluded_layers",
    "set_excluded_layers",
]

_EXCLUDED: Annotation[tuple[str, ...]] = Annotation("layers that are not pruned", ())
_MASK = "{}_asp_mask"


def set_excluded_layers(main_program: Program, param_names: Iterable[str]) -> None:
    """Leave dense each weight whose name holds one of these."""
    _EXCLUDED.set(main_program, (*_EXCLUDED.of(main_program), *param_names))


def reset_excluded_layers(main_program: Program | None = None) -> None:
    """Undo `set_excluded_layers`, by default for the current Program."""
    _EXCLUDED.set(main_program or default_main_program(), ())


def _pruned(program: Program) -> list[Variable]:
    """As on Paddle, a weight is known by its name."""
    return [
        param
        for param in program.all_parameters()
        if "w_0" in param.name
        and any(kind in param.name for kind in ("fc", "linear", "conv2d"))
        and not any(part in param.name for part in _EXCLUDED.of(program))
    ]


class OptimizerWithSparsityGuarantee:
    """After each update, multiplies the weights by their masks, which `prune_model` sets."""

    def __init__(self, optimizer: Optimizer) -> None:
        self._optimizer = optimizer

    def minimize(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: Parameters = None,
        no_grad_set: Iterable[Named] | None = None,
    ) -> tuple[list[Operator], list[Pair]]:
        """The inner optimizer's `minimize`, followed by the masks."""
        result, program = (
            self._optimizer.minimize(loss, startup_program, parameter_list, no_grad_set),
            loss.block.program,
        )
        with (
            program_guard(program, startup_program or default_startup_program()),
            program.role_guard(OpRole.Optimize),
        ):
            for weight in _pruned(program):
                mask = state(_MASK.format(weight.name), weight.shape, weight.dtype, 1.0)
                emit(elementwise_mul, weight, mask, into=weight)
        return result


def decorate(optimizer: Optimizer) -> OptimizerWithSparsityGuarantee:
    """An optimizer under which the weights that `prune_model` zeroes stay zero."""
    return OptimizerWithSparsityGuarantee(optimizer)


def prune_model(
    main_program: Program | None = None,
    n: int = 2,
    m: int = 4,
    mask_algo: str = "mask_1d",
    with_mask: bool = True,
) -> dict[str, Array]:
    """Zero the small weights of linear layers and convolutions, in the global scope.

    Args:
        main_program: by default the current one. Its startup program must have run.
        n, m: n of every m weights become zero.
        mask_algo: "mask_1d", "mask_2d_greedy" or "mask_2d_best".
        with_mask: also set the masks of a decorated optimizer, for training on.

    Returns:
        The mask of each weight, by its name.
    """
    program = main_program or default_main_program()
    algorithm = MaskAlgo[chosen(mask_algo, [a.name.lower() for a in MaskAlgo], "mask_algo").upper()]
    weights, block = _pruned(program), program.global_block()
    if with_mask and not all(block.has_var(_MASK.format(weight.name)) for weight in weights):
        raise ProgramError(
            "the Program has no masks to train with",
            fix="minimize with sparsity.decorate(optimizer), or pass with_mask=False",
        )
    masks = {}
    for weight in weights:
        values = np.array(weight.get_value())
        masks[weight.name] = mask = create_mask(values.T, algorithm, n, m).T
        weight.set_value(values * mask)
        if with_mask:
            block.var(_MASK.format(weight.name)).set_value(mask)
    return masks
