"""Tree-based convolution (Mou et al., 2016), over each node and its descendants."""

import torch
from torch import Tensor

from refluid.errors import ShapeError
from refluid.ir import FLOATS, Spec
from refluid.ops.define import operator
from refluid.ops.shapes import agree, require_rank
from refluid.ops.support import check_range
from refluid.ops.tensor.indexing import require_integers


def _positions(parents: Tensor) -> Tensor:
    """Where each edge stands among its parent's: from 0 to 1, or 0.5 if it is alone."""
    ordered, order = parents.sort(stable=True)
    _, group, counts = ordered.unique_consecutive(return_inverse=True, return_counts=True)
    ranks = torch.arange(len(order), device=order.device) - (counts.cumsum(0) - counts)[group]
    gaps = (counts[group] - 1).double()
    return torch.where(gaps > 0, ranks / gaps, 0.5)[order.argsort()]


@operator(dtypes=FLOATS)
def tree_conv(
    nodes_vector: Tensor, edge_set: Tensor, filter: Tensor, *, max_depth: int = 2
) -> Tensor:
    """A descendant counts towards a left, a right and a top filter, by its depth and its position.

    Edges are (parent, child), with nodes numbered from 1. A tree ends at its first edge with a 0.
    """
    batch, nodes, _ = nodes_vector.shape
    check_range(edge_set, nodes + 1, "edge_set", f"there are {nodes} nodes, numbered from 1")
    is_real = (edge_set != 0).all(2).cumprod(1).bool()
    firsts = nodes * torch.arange(batch, device=filter.device)[:, None, None]
    parents, children = (edge_set + firsts - 1)[is_real].unbind(1)
    x = nodes_vector.flatten(0, 1)
    positions = _positions(parents).to(x.dtype)[:, None]
    # For each node, the sum of its descendants at one depth: plain, and weighed by position.
    below = torch.stack([x[children], positions * x[children]], 1)
    level = x.new_zeros(len(x), *below.shape[1:]).index_add(0, parents, below)
    patches = torch.stack([torch.zeros_like(x), torch.zeros_like(x), x], 2)
    for depth in range(1, max_depth):
        (plain, weighed), share = level.unbind(1), depth / max_depth
        left = share * weighed
        patches = patches + torch.stack([left, share * (plain - left), (1 - share) * plain], 2)
        level = torch.zeros_like(level).index_add(0, parents, level[children])
    y = (patches.flatten(1) @ filter.reshape(patches.shape[1] * 3, -1)).view(
        batch, nodes, *filter.shape[2:]
    )
    in_tree = torch.arange(nodes, device=x.device) <= is_real.sum(1, keepdim=True)
    return y.where(in_tree[..., None, None], 0)


@tree_conv.shape_rule
def _tree_conv_shape(nodes_vector: Spec, edge_set: Spec, filter: Spec) -> Spec:
    require_rank(nodes_vector, 3, "nodes_vector", "[batch, nodes, features]")
    require_rank(edge_set, 3, "edge_set", "[batch, edges, 2]")
    require_integers(edge_set, "edge_set")
    if not agree(nodes_vector.shape[2], filter.shape[0]):
        raise ShapeError(
            f"finds {nodes_vector.shape[2]} features in <nodes_vector>, "
            f"but <filter> was made for {filter.shape[0]}"
        )
    return nodes_vector.with_shape((*nodes_vector.shape[:2], *filter.shape[2:]))
