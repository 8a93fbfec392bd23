"""Retrieval by a tree of items."""

import numpy as np

from parity import reasons
from parity.case import Case, fluid, given

# Item, layer, parent and children. Node 2 has one child, and node 5 holds no item.
TREE = [
    [0, 0, 0, 1, 2],
    [0, 1, 0, 3, 4],
    [0, 1, 0, 5, 0],
    [1, 2, 1, 0, 0],
    [2, 2, 1, 0, 0],
    [0, 2, 2, 0, 0],
]
TRAVEL = [[1, 3], [1, 4], [2, 0]]


def table(values):
    array = fluid.initializer.NumpyArrayInitializer(np.array(values, "int32"))
    return fluid.ParamAttr(initializer=array, trainable=False)


def children(x):
    return list(fluid.contrib.layers.tdm_child(x, 6, 2, table(TREE)))


def samples(x, **options):
    # Each depth has two nodes, so the one negative is no matter of chance.
    tables = table(TRAVEL), table([[1], [2], [3], [4]])
    return fluid.layers.utils.flatten(
        list(fluid.contrib.layers.tdm_sampler(x, [1, 1], [2, 2], 3, *tables, **options))
    )


def case(layer, ids, **options):
    return Case(layer, x=given(ids, "int32").batched(), **options).but(
        grad=False, names=reasons.OTHER_STEPS
    )


CASES = {
    "tdm_child": case(children, [[0], [1], [2], [3]]),
    "tdm_child-wide": case(children, [[1, 2], [2, 4]]),
    "tdm_sampler-by-depth": case(samples, [[0], [1], [2]]),
    "tdm_sampler-whole": case(samples, [[2], [0]], output_list=False, dtype="int64"),
    "tdm_sampler-negatives": case(samples, [[1], [2]], output_list=False, output_positive=False),
}
