"""A chain of pointwise operators as one."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import call
from typing import NamedTuple, TypeVar

from torch import Tensor

from refluid.ir import FLOATS, AnyOp, Spec
from refluid.kernels import table
from refluid.kernels.pointwise.formula import Formula, Node, Primitive
from refluid.kernels.pointwise.tracing import InexpressibleError, trace
from refluid.ops.define import operator
from refluid.ops.math.elementwise import placed

T = TypeVar("T")


class Link(NamedTuple):
    """One operator of a chain. Values are numbered: the chain's inputs, then each link's result."""

    definition: AnyOp
    attrs: tuple[tuple[str, object], ...]
    operands: tuple[int, ...]

    def kernel(self) -> Callable[..., Tensor]:
        return functools.partial(self.definition.kernel, **dict(self.attrs))


@functools.lru_cache(1024)
def is_expressible(link: Link) -> bool:
    """Whether the compiled loop can stand in for the link's kernel."""
    try:
        trace(link.kernel(), *(Node(Primitive.INPUT) for _ in link.operands))
    except InexpressibleError:
        return False
    return True


@dataclass(frozen=True)
class Chain:
    """`axes` says for each input from which axis it is broadcast to `rank`, as `axis` does."""

    links: tuple[Link, ...]
    axes: tuple[int, ...]
    rank: int

    @functools.cached_property
    def _steps(self) -> list[tuple[Callable[..., Tensor], tuple[int, ...], set[int]]]:
        """Each link's kernel, its operands, and those of them that nothing needs afterwards."""
        last_use = {value: link for link in self.links for value in link.operands}
        return [
            (link.kernel(), link.operands, {n for n in link.operands if last_use[n] is link})
            for link in self.links
        ]

    def run(self, inputs: Sequence[T], call: Callable[..., T]) -> T:
        """The last link's result, where `call(kernel, *operands)` gives each link's."""
        values = dict(enumerate(inputs))
        for number, (kernel, operands, done) in enumerate(self._steps, len(inputs)):
            values[number] = call(kernel, *(values[n] for n in operands))
            for n in done:
                del values[n]
        return values[number]

    @functools.cached_property
    def formula(self) -> Formula:
        return Formula(lambda *inputs: self.run(inputs, trace), len(self.axes))

    def aligned(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return [
            x if x.ndim == self.rank else x.reshape(placed(x.shape, self.rank, axis))
            for x, axis in zip(inputs, self.axes, strict=True)
        ]


def _chain_shape(x: Sequence[Spec], *, chain: Chain) -> Spec:
    """Sizes are left open, as any input may be broadcast."""
    return x[0].with_shape([None] * chain.rank)


@operator(dtypes=FLOATS, shape_rule=_chain_shape)
def fused_pointwise(x: Sequence[Tensor], *, chain: Chain) -> Tensor:
    """The result has the LoD of the first input."""
    inputs = chain.aligned(x)
    y = table.pointwise(inputs, len(chain.links), chain.formula)
    return chain.run(inputs, call) if y is None else y
