"""How the two operands of arithmetic line up, where Paddle's versions disagree."""

from refluid.ir import Variable, current_dialect, in_dygraph_mode
from refluid.ops.math.elementwise import fit, placed

__all__: list[str] = []


def operator_axis(x: Variable, y: Variable) -> int:
    """The `axis` of `x + y`. If `y` has a batch axis, Fluid lines up from the front: 0.

    Paddle 2 lines up from the back, as NumPy does. Where only one way can work, it is taken.
    """
    if x.ndim == y.ndim or x.shape in ((), (1,)) or y.shape[:1] != (-1,):
        return -1
    rank = max(x.ndim, y.ndim)
    front, back = (
        fit(placed(x.spec.shape, rank, axis), placed(y.spec.shape, rank, axis)) for axis in (0, -1)
    )
    if front != back:
        return 0 if front else -1
    is_one_sample = x.shape[0] > 1 and x.shape == y.shape[-x.ndim :]
    return -1 if current_dialect().broadcasts_from_back or is_one_sample else 0


def forget_rounded_sizes(x: Variable, y: Variable) -> None:
    """Let two feature maps meet whose declared sizes differ by one, if no feed need have them.

    Fluid 1.5 compared sizes only in a run. Feature pyramids of that time declare 1333 pixels, which
    halving and doubling does not restore, and are fed multiples of 32.
    """
    are_variables = isinstance(x, Variable) and isinstance(y, Variable)  # If not, `emit` says so.
    if in_dygraph_mode() or not (are_variables and x.ndim == y.ndim > 3):
        return
    pairs = list(zip(x.shape[2:], y.shape[2:], strict=True))
    off = [min(pair) > 1 and abs(pair[0] - pair[1]) == 1 for pair in pairs]
    if not any(off) or y.op is None:
        return
    if not any(variable.need_check_feed for variable in x.block.program.list_vars()):
        kept = [None if is_off else size for size, is_off in zip(y.shape[2:], off, strict=True)]
        y.spec = y.spec.with_shape([*y.shape[:2], *kept])
