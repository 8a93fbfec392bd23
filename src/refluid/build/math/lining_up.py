"""How the two operands of arithmetic line up, where Paddle's versions disagree."""

from refluid.ir import Mode, Variable, current_builder, current_dialect, emit, in_dygraph_mode
from refluid.ops.math.elementwise import fit, placed
from refluid.ops.tensor.creation import assign

__all__: list[str] = []


def operator_axis(x: Variable, y: Variable) -> int:
    """The `axis` of `x + y`. If `y` has a batch axis, Fluid lines up from the front: 0.

    Paddle 2 lines up from the back, as NumPy does. Where only one way can work, it is taken.
    """
    if current_builder().mode is not Mode.STATIC or x.ndim == y.ndim:
        return -1
    one, other = x.spec.shape, y.spec.shape
    if one in ((), (1,)) or other[:1] != (None,):
        return -1
    rank = max(x.ndim, y.ndim)
    front, back = (fit(placed(one, rank, axis), placed(other, rank, axis)) for axis in (0, -1))
    if front != back:
        return 0 if front else -1
    is_one_sample = (one[0] or 0) > 1 and one == other[-x.ndim :]
    return -1 if current_dialect().broadcasts_from_back or is_one_sample else 0


def with_open_sizes(x: Variable, y: Variable) -> Variable:
    """`y`; or, where its declared sizes differ from x's by one, a copy that leaves those open.

    Fluid 1.5 compared sizes only in a run. Feature pyramids of that time declare 1333 pixels, which
    halving and doubling does not restore, and are fed multiples of 32.
    """
    are_variables = isinstance(x, Variable) and isinstance(y, Variable)  # If not, `emit` says so.
    if in_dygraph_mode() or not (are_variables and x.ndim == y.ndim > 3) or y.op is None:
        return y
    sizes = [
        None if one and other and min(one, other) > 1 and abs(one - other) == 1 else other
        for one, other in zip(x.spec.shape[2:], y.spec.shape[2:], strict=True)
    ]
    if tuple(sizes) == y.spec.shape[2:]:
        return y
    if any(variable.need_check_feed for variable in x.block.program.list_vars()):
        return y  # The feeds must have the declared sizes, so the two can never fit.
    copy = emit(assign, y, name=f"{y.name}.open")
    copy.spec = y.spec.with_shape([*y.spec.shape[:2], *sizes])
    return copy
