"""Small things that lowerings of every topic need."""

import collections
import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike
from onnx import numpy_helper

from refluid.errors import UnsupportedError
from refluid.export.folding import Array
from refluid.export.graph import Count, Sym, constant, measured, op, vector
from refluid.export.signatures import Size
from refluid.ir import VarType


def decline(case: str) -> NoReturn:
    """`case` reads as "with dropout"."""
    raise UnsupportedError(f"has no lowering to ONNX {case}")


def numpy_type(dtype: int) -> np.dtype[Any]:
    if dtype == VarType.BF16:
        decline("for bfloat16")
    return np.dtype(VarType(dtype).label)


def value_of(x: Sym, what: str) -> Array:
    if x.value is None:
        decline(f"when {what} is computed from the inputs")
    return x.value


def fixed(size: Count | Size, what: str) -> int:
    if not isinstance(size, int):
        decline(f"when {what} is not fixed")
    return size


def as_count(x: Sym) -> Count:
    if x.value is not None:
        return int(x.value.item())
    count = reshape(x.to(np.int64), 1)
    name = size_of(count)
    return measured(name, lambda: count) if isinstance(name, str) else count


def size_of(count: Count) -> Size | None:
    """What is known of a count before the run."""
    if isinstance(count, int):
        return count
    return None if count.known is None else count.known.item()


def integers(
    listed: Sequence[int], whole: Sym | None = None, parts: Sequence[Sym] = ()
) -> list[Count]:
    """A list that Fluid takes as an attribute, as one tensor, or as a tensor for each item."""
    if parts:
        return [as_count(part) for part in parts]
    if whole is None:
        return list(listed)
    whole = reshape(whole.to(np.int64), -1)
    length = fixed(whole.shape[0], "the length of a list of sizes")
    return [as_count(whole[at : at + 1]) for at in range(length)]


def product(counts: Iterable[Count]) -> Count:
    return functools.reduce(operator.mul, counts, 1)


def scalar(count: Count) -> Sym:
    return constant(count, np.int64) if isinstance(count, int) else reshape(count)


def real(count: Count, dtype: DTypeLike = np.float32) -> Sym:
    return scalar(count).to(dtype)


def arange(count: Count, dtype: DTypeLike = np.int64) -> Sym:
    return op.Range(0, scalar(count), 1).shaped([size_of(count)]).to(dtype)


def full(shape: Sequence[Count], value: float, dtype: DTypeLike) -> Sym:
    if all(isinstance(size, int) for size in shape):
        return constant(np.full(shape, value, dtype))
    filler = numpy_helper.from_array(np.array([value]).astype(dtype))
    return op.ConstantOfShape(list(shape), value=filler).shaped(map(size_of, shape))


def expand(x: Sym, shape: Sequence[Count]) -> Sym:
    """`shape` is the whole shape of the result."""
    sizes = tuple(map(size_of, shape))
    return x if sizes == x.dims else op.Expand(x, list(shape)).shaped(sizes)


def _left_over(whole: Sequence[Size], others: Sequence[Size | None]) -> Size | None:
    """The size that a -1 stands for, where names and numbers cancel out."""
    if None in others:
        return None
    names = collections.Counter(size for size in whole if isinstance(size, str))
    names.subtract(size for size in others if isinstance(size, str))
    total, part = (math.prod(n for n in sizes if isinstance(n, int)) for sizes in (whole, others))
    left = list(names.elements())
    if not part or total % part or min(names.values(), default=0) < 0:
        return None
    if not left:
        return total // part
    return left[0] if len(left) == 1 and total == part else None


def reshape(x: Sym, *shape: Count) -> Sym:
    """One size may be -1, and a 0 is a size. The node's shape is a constant wherever it can be."""
    wanted, sizes = list(shape), list(map(size_of, shape))
    if -1 in sizes:
        at = sizes.index(-1)
        sizes[at] = None if x.dims is None else _left_over(x.dims, sizes[:at] + sizes[at + 1 :])
        wanted[at] = size if isinstance(size := sizes[at], int) else -1
    if tuple(sizes) == x.dims:
        return x
    kept = [
        isinstance(n, str) and (x.dims or ())[at : at + 1] == (n,) for at, n in enumerate(sizes)
    ]
    copied = [0 if keep else size for keep, size in zip(kept, wanted, strict=True)]
    late = [size for size in copied if isinstance(size, Sym)]
    if not late and 0 not in sizes:
        return op.Reshape(x, copied).shaped(sizes)
    numbers = [size for size in wanted if isinstance(size, int)]
    if len(numbers) == len(wanted) - 1 and min(numbers, default=1) > 0:
        return op.Reshape(x, [n if isinstance(n, int) else -1 for n in wanted]).shaped(sizes)
    if -1 in numbers:
        return op.Reshape(x, copied).shaped(sizes)
    return op.Reshape(x, vector(wanted), allowzero=1).shaped(sizes)


def as_matrix(x: Sym, split: int) -> Sym:
    """The axes before `split` as rows, and the rest as columns."""
    if x.ndim == 2 and split == 1:
        return x
    return op.Flatten(x, axis=split).shaped([x.shape[0] if split == 1 else None, None])


def transpose(x: Sym, *order: int) -> Sym:
    return x if list(order) == sorted(order) else op.Transpose(x, perm=list(order))


def move_axis(x: Sym, source: int, target: int) -> Sym:
    order = list(range(x.ndim))
    order.insert(target % x.ndim, order.pop(source))
    return transpose(x, *order)


def along(x: Sym, axis: int, key: Any) -> Sym:
    return x[(*[slice(None)] * (axis % x.ndim), key)]


def concat(parts: Sequence[Sym], axis: int = 0) -> Sym:
    return parts[0] if len(parts) == 1 else op.Concat(*parts, axis=axis)


def stack(parts: Sequence[Sym], axis: int = 0) -> Sym:
    return concat([op.Unsqueeze(part, [axis]) for part in parts], axis)


def pad(
    x: Sym, margins: dict[int, tuple[Count, Count]], value: Any = 0, mode: str = "constant"
) -> Sym:
    """`margins` has (before, after) for some axes. A negative margin crops."""
    pairs = [margins.get(axis, margins.get(axis - x.ndim, (0, 0))) for axis in range(x.ndim)]
    if all(pair == (0, 0) for pair in pairs):
        return x
    flat = [pair[side] for side in (0, 1) for pair in pairs]
    result = op.Pad(x, flat, value if mode == "constant" else None, mode=mode)
    return result.shaped(
        n if pair == (0, 0) else None for n, pair in zip(x.shape, pairs, strict=True)
    )


def total(x: Sym, *axes: int, keep: bool = False) -> Sym:
    return op.ReduceSum(x, [axis % x.ndim for axis in axes], keepdims=int(keep))


def greatest(x: Sym, *axes: int, keep: bool = False) -> Sym:
    return op.ReduceMax(x, axes=[axis % x.ndim for axis in axes], keepdims=int(keep))


def mean(x: Sym, *axes: int, keep: bool = False) -> Sym:
    return op.ReduceMean(x, axes=[axis % x.ndim for axis in axes], keepdims=int(keep))


def where(condition: Sym, x: Any, y: Any) -> Sym:
    if isinstance(x, Sym) and x.dtype == bool:  # ONNX Runtime's Where takes no booleans.
        return op.Or(condition & x, ~condition & y)
    return op.Where(condition, x, y)


def places_of(mask: Sym) -> Sym:
    """Where a vector is true."""
    return reshape(op.NonZero(mask), -1)


def at_least_1d(x: Sym) -> Sym:
    return x if x.ndim else x[None]


def round_half_away(x: Sym) -> Sym:
    whole = op.Floor(size := op.Abs(x))
    return op.Sign(x) * (whole + (size - whole >= 0.5).to(x.dtype))
