"""Retrieval by a tree of items (TDM). Node 0 is the root, and also stands for "no node"."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from refluid.errors import ShapeError
from refluid.ir import Spec, VarType
from refluid.ops.define import operator
from refluid.ops.support import check_range, generator, torch_dtype

_ITEM, _FIRST_CHILD = 0, 3  # Columns of a node's row; its layer and its parent lie between.


@operator(outputs="Child LeafMask", lod={"Child": "x", "LeafMask": "x"})
def tdm_child(
    x: Tensor, tree_info: Tensor, *, child_nums: int, dtype: int = VarType.INT32
) -> tuple[Tensor, Tensor]:
    """The children of each node, and which of them hold an item."""
    check_range(x, len(tree_info), "x", f"the tree has {len(tree_info)} nodes")
    children = tree_info[x.long(), _FIRST_CHILD : _FIRST_CHILD + child_nums]
    is_inner = (x != 0).unsqueeze(-1) & (children[..., :1] != 0)
    children = children * is_inner
    check_range(children, len(tree_info), "tree_info", f"the tree has {len(tree_info)} nodes")
    is_leaf = (tree_info[children.long(), _ITEM] != 0) & is_inner
    return children.to(torch_dtype(dtype)), is_leaf.to(torch_dtype(dtype))


@tdm_child.shape_rule
def _child_shape(x: Spec, *, child_nums: int, dtype: int) -> tuple[Spec, Spec]:
    spec = x.with_shape([*x.shape, child_nums]).with_dtype(VarType(dtype))
    return spec, spec


def _others(nodes: Tensor, avoided: Tensor, count: int, source: torch.Generator | None) -> Tensor:
    """For each avoided node, `count` different others."""
    keys = torch.rand(len(avoided), len(nodes), generator=source, device=nodes.device)
    return nodes[keys.masked_fill_(nodes == avoided, -1).topk(count).indices]


@operator(outputs="Out Labels Mask", lod=None, random=True)
def tdm_sampler(
    x: Tensor,
    travel: Tensor,
    layer: Tensor,
    *,
    neg_samples_num_list: Sequence[int],
    layer_offset_lod: Sequence[int],
    output_positive: bool = True,
    seed: int = 0,
    dtype: int = VarType.INT32,
) -> tuple[Tensor, Tensor, Tensor]:
    """At each depth, the node on the way to the item `x`, and then others of that depth."""
    check_range(x, len(travel), "x", f"the tree has {len(travel)} leaves")
    source, first = generator(seed, x.device), int(not output_positive)
    samples, labels, masks = [], [], []
    depths = zip(neg_samples_num_list, itertools.pairwise(layer_offset_lod), strict=True)
    for depth, (count, (start, end)) in enumerate(depths):
        true = travel[x.flatten().long(), depth : depth + 1]
        drawn = torch.cat([true, _others(layer.flatten()[start:end], true, count, source)], 1)
        present = (true != 0).expand_as(drawn)
        samples.append((drawn * present)[:, first:])
        labels.append((present & (drawn == true))[:, first:])
        masks.append(present[:, first:])
    out, label, mask = (torch.cat(p, 1).to(torch_dtype(dtype)) for p in (samples, labels, masks))
    return out, label, mask


@tdm_sampler.shape_rule
def _sampler_shape(
    x: Spec,
    *,
    neg_samples_num_list: Sequence[int],
    layer_offset_lod: Sequence[int],
    output_positive: bool,
    dtype: int,
) -> tuple[Spec, Spec, Spec]:
    counts, sizes = (
        list(neg_samples_num_list),
        [b - a for a, b in itertools.pairwise(layer_offset_lod)],
    )
    if len(counts) != len(sizes) or any(n >= size for n, size in zip(counts, sizes, strict=True)):
        raise ShapeError(
            f"cannot draw {counts} negatives from layers of {sizes} nodes",
            fix="give one count for each layer, below the number of its nodes",
        )
    spec = Spec((None, sum(counts) + output_positive * len(counts)), VarType(dtype))
    return spec, spec, spec
