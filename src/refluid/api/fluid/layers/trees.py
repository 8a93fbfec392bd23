"""Convolution over trees, and retrieval by a tree of items (TDM). These are in `fluid.contrib.layers`."""

import itertools
from collections.abc import Sequence
from typing import Any

from refluid.build.parameters import AttrLike, add_bias, weight
from refluid.build.support import Activation, activate, layer_name
from refluid.build.tensor import shaping
from refluid.ir import DTypeLike, Variable, as_dtype, emit, emit_all
from refluid.ops.nn import tree_convolution
from refluid.ops.tensor import trees as ops


def _table(layer: str, attr: AttrLike, shape: Sequence[int], dtype: DTypeLike) -> Variable:
    table = weight(layer, attr, shape, dtype)
    table.stop_gradient = True
    return table


def tdm_child(
    x: Variable,
    node_nums: int,
    child_nums: int,
    param_attr: AttrLike = None,
    dtype: DTypeLike = "int32",
) -> tuple[Variable, ...]:
    """Each node's children, and which are leaves. A node's row is item, layer, parent, children."""
    name = layer_name("tdm_child", None)
    tree = _table(name, param_attr, [node_nums, 3 + child_nums], dtype)
    return tuple(
        emit_all(ops.tdm_child, x, tree, child_nums=child_nums, dtype=as_dtype(dtype), name=name)
    )


def tdm_sampler(
    x: Variable,
    neg_samples_num_list: Sequence[int],
    layer_node_num_list: Sequence[int],
    leaf_node_num: int,
    tree_travel_attr: AttrLike = None,
    tree_layer_attr: AttrLike = None,
    output_positive: bool = True,
    output_list: bool = True,
    seed: int = 0,
    tree_dtype: DTypeLike = "int32",
    dtype: DTypeLike = "int32",
) -> tuple[Any, ...]:
    """Nodes to train on for the leaves `x`, their labels and a mask: whole, or a list by depth."""
    name, sizes = layer_name("tdm_sampler", None), layer_node_num_list
    results = emit_all(
        ops.tdm_sampler,
        x,
        _table(name, tree_travel_attr, [leaf_node_num, len(sizes)], tree_dtype),
        _table(name, tree_layer_attr, [sum(sizes), 1], tree_dtype),
        neg_samples_num_list=neg_samples_num_list,
        layer_offset_lod=[0, *itertools.accumulate(sizes)],
        output_positive=output_positive,
        seed=seed,
        dtype=as_dtype(dtype),
        name=name,
    )
    if not output_list:
        return tuple(results)
    ends = [0, *itertools.accumulate(count + output_positive for count in neg_samples_num_list)]
    return tuple(
        [shaping.reshape(whole[:, a:b], [-1, b - a, 1]) for a, b in itertools.pairwise(ends)]
        for whole in results
    )


def tree_conv(
    nodes_vector: Variable,
    edge_set: Variable,
    output_size: int,
    num_filters: int = 1,
    max_depth: int = 2,
    act: Activation = "tanh",
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    name: str | None = None,
) -> Variable:
    """[batch, nodes, output_size, num_filters] from each node and `max_depth - 1` levels below it.

    `nodes_vector` is [batch, nodes, features]. `edge_set` is [batch, edges, 2]: a parent and a
    child, numbered from 1, with zeros after the last edge. There is a bias unless `bias_attr` is False.
    """
    name, shape = (
        layer_name("tree_conv", name),
        [nodes_vector.shape[-1], 3, output_size, num_filters],
    )
    filter = weight(name, param_attr, shape, nodes_vector.dtype)
    y = emit(
        tree_convolution.tree_conv, nodes_vector, edge_set, filter, max_depth=max_depth, name=name
    )
    return activate(add_bias(y, name, bias_attr), act, name)
