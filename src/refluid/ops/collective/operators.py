"""Paddle's collective operators, and the one that averages all gradients of a step."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from refluid.errors import ArgumentError
from refluid.ir import AnyOp, Spec
from refluid.ops.collective import world
from refluid.ops.collective.buckets import as_rows, averaged, gathered
from refluid.ops.define import operator
from refluid.ops.shapes import same
from refluid.values import SelectedRows, dense

_HINTS = "use_calc_stream use_model_parallel"


def _on_a_copy(x: Tensor, ring_id: int, call: Callable[[Tensor, Any], object]) -> Tensor:
    if world.size() == 1:
        return x
    x = x.detach().clone(memory_format=torch.contiguous_format)
    with world.exchange():
        call(x, world.groups[ring_id])
    return x


def _all_reduce(name: str, how: str) -> AnyOp:
    @operator(f"c_allreduce_{name}", shape_rule=same, inert=_HINTS, effect=True)
    def kernel(x: Tensor, *, ring_id: int = 0) -> Tensor:
        reduction = getattr(dist.ReduceOp, how)
        return _on_a_copy(x, ring_id, lambda y, group: dist.all_reduce(y, reduction, group))

    return kernel


ALL_REDUCE = [
    _all_reduce(name, how)
    for name, how in (("sum", "SUM"), ("max", "MAX"), ("min", "MIN"), ("prod", "PRODUCT"))
]


@operator(shape_rule=same, inert=_HINTS, effect=True)
def c_broadcast(x: Tensor, *, root: int = 0, ring_id: int = 0) -> Tensor:
    if not 0 <= root < world.size():
        raise ArgumentError(f"cannot send from worker {root}: the job has {world.size()}")
    return _on_a_copy(x, ring_id, lambda y, group: dist.broadcast(y, root, group))


@operator(inert=_HINTS, effect=True, lod=None)
def c_allgather(x: Tensor, *, nranks: int, ring_id: int = 0) -> Tensor:
    return torch.cat(gathered(x, world.groups[ring_id]))


@c_allgather.shape_rule
def _gathered_shape(x: Spec, *, nranks: int) -> Spec:
    return x.with_dim(0, x.shape[0] and x.shape[0] * nranks)


def _as_given(*, x: Sequence[Spec]) -> Sequence[Spec]:
    return x


@operator(outputs="*Out", shape_rule=_as_given, lod=None, effect=True)
def average_gradients(
    x: Sequence[Tensor | SelectedRows], *, sparse: Sequence[int] = ()
) -> list[Tensor | SelectedRows]:
    """Those numbered in `sparse` travel as rows: all workers must agree, whatever their batch gave."""
    return averaged([as_rows(g) if i in sparse else dense(g) for i, g in enumerate(x)])


def _require_peer(peer: int) -> None:
    if peer == world.rank() or not 0 <= peer < world.size():
        raise ArgumentError(
            f"needs another of the job's {world.size()} workers, but is given {peer}"
        )


@operator(shape_rule=same, inert=_HINTS, effect=True)
def send_v2(x: Tensor, *, peer: int = 0, ring_id: int = 0) -> Tensor:
    _require_peer(peer)
    return _on_a_copy(x, ring_id, lambda y, group: dist.send(y, peer, group))


@operator(shape_rule=same, inert=_HINTS, effect=True)
def recv_v2(x: Tensor, *, peer: int = 0, ring_id: int = 0) -> Tensor:
    """`x` gives the shape and the type of what arrives."""
    _require_peer(peer)
    return _on_a_copy(x, ring_id, lambda y, group: dist.recv(y, peer, group))
