"""Attending to few keys, and training on few classes."""

import numpy as np

from refluid.api.v2 import tensor
from refluid.api.v2.nn.functional.activation import softmax
from refluid.build.functions.support import sizes
from refluid.build.support import stopped
from refluid.errors import ArgumentError
from refluid.ir import Variable

__all__ = ["class_center_sample", "sparse_attention"]


def sparse_attention(
    query: Variable,
    key: Variable,
    value: Variable,
    sparse_csr_offset: Variable,
    sparse_csr_columns: Variable,
    name: str | None = None,
) -> Variable:
    """softmax(query @ keyᵀ / √width) @ value, where each query sees only the keys listed for it.

    It takes the time and memory of full attention.

    Args:
        query, key, value: [batch, heads, steps, width].
        sparse_csr_offset: [batch, heads, steps + 1], where each query's list starts.
        sparse_csr_columns: [batch, heads, entries], the lists of keys, one after another.
    """
    batch, heads, steps, _ = sizes(query)
    entries = tensor.cumsum(tensor.ones_like(sparse_csr_columns), -1) - 1
    rows = tensor.searchsorted(sparse_csr_offset, entries, right=True) - 1
    # Entries past the last list go to one more row.
    blank = tensor.zeros([batch, heads, (steps + 1) * steps], query.dtype)
    seen = tensor.put_along_axis(blank, rows * steps + sparse_csr_columns.astype("int64"), 1.0, -1)
    seen = stopped(tensor.reshape(seen, [batch, heads, steps + 1, steps])[:, :, :-1])
    scores = tensor.matmul(query * query.shape[-1] ** -0.5, key, transpose_y=True)
    lowest = tensor.full_like(scores, float(np.finfo(scores.dtype.label).min))
    return tensor.matmul(softmax(tensor.where(seen > 0, scores, lowest)) * seen, value, name=name)


def class_center_sample(
    label: Variable, num_classes: int, num_samples: int, group: object = None
) -> tuple[Variable, Variable]:
    """Partial FC's classes: all of those in `label`, and random others up to `num_samples`.

    Returns:
        Each label's index among those classes, and the classes, with the labels' first and in order.
    """
    if group:
        raise ArgumentError(
            "class_center_sample cannot split the classes among processes", fix="leave out `group`"
        )
    if not 0 < num_samples <= num_classes:
        raise ArgumentError(f"cannot sample {num_samples} of {num_classes} classes")
    present, indices = tensor.unique(label, return_inverse=True)
    # A class that is present sorts by its number, ahead of all the others, which sort by chance.
    ranks = tensor.scatter(
        tensor.randperm(num_classes), present, present.astype("int64") - num_classes
    )
    count = tensor.clip(tensor.numel(present), min=num_samples)
    classes = tensor.slice(tensor.argsort(ranks), [0], [0], [count.astype("int32")])
    return indices.astype(label.dtype), classes.astype(label.dtype)
