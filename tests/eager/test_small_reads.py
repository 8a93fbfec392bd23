"""The quick forms of imperative calls give what the plain ones give."""

import contextlib
import copy

import numpy as np
import paddle
import pytest
from paddle import nn

import refluid
from refluid.ir import current_builder

pytestmark = pytest.mark.usefixtures("paddle2_mode")


def both_ways(compute):
    results = []
    for manner in (contextlib.nullcontext, refluid.plain):
        paddle.seed(0)
        with manner():
            results.append([tensor.numpy() for tensor in compute()])
    for quick, plain in zip(*results, strict=True):
        np.testing.assert_allclose(quick, plain, rtol=1e-5, atol=1e-6)


def test_the_steps_of_a_recurrence_have_their_own_gradients():
    def compute():
        x = paddle.rand([2, 10, 3])
        x.stop_gradient = False
        inner, seen = x * 2, []
        steps = [inner[:, t] for t in (0, 1, -1, 1, 5)] + [inner[:, 3, :]]
        assert refluid.settings.is_plain() or len(inner._steps.unread) == 6
        steps[4].register_hook(seen.append)
        sum((step * step * (i + 1)).sum() for i, step in enumerate(steps) if i != 4).backward()
        assert not seen and steps[4].grad is None
        return [x.grad, steps[1].grad, steps[3].grad, *steps]

    both_ways(compute)


def test_a_step_is_read_from_the_latest_values():
    x = paddle.ones([1, 8])
    x.stop_gradient = False
    inner = x * 1
    assert inner[:, 0].item() == inner[:, 1].item() == 1
    inner.set_value(np.full((1, 8), 2, "float32"))
    assert inner[:, 2].item() == inner[:, 3].item() == 2
    inner[:, 4] = 3
    assert inner[:, 4].item() == 3


@pytest.mark.parametrize("tied", [False, True])
def test_a_large_dense_table_gets_a_dense_gradient(tied):
    def compute():
        table, hooked = nn.Embedding(1 << 14, 16, padding_idx=0), []
        table.weight.register_hook(lambda gradient: hooked.append(gradient) or gradient * 2)
        rows = [table(paddle.to_tensor(ids)) for ids in ([0, 5, 5], [5, 9, 1])]
        assert bool(table.weight._densifier) != refluid.settings.is_plain()
        loss = (rows[0] * rows[1]).sum() + (table.weight.mean() if tied else 0)
        (slope,) = paddle.grad(loss, table.weight, create_graph=True)
        (slope * slope).sum().backward()
        assert isinstance(table.weight.gradient(), np.ndarray)
        return [slope, table.weight.grad, hooked[-1], copy.deepcopy(table).weight]

    both_ways(compute)


def test_a_table_that_is_asked_for_sparse_gradients_keeps_them():
    table, ids = nn.Embedding(1 << 14, 16), paddle.to_tensor([3])
    table(ids)
    nn.functional.embedding(ids, table.weight, sparse=True).sum().backward()
    assert table.weight.gradient()[1].tolist() == [3]


def test_a_usual_call_skips_the_full_path(monkeypatch):
    dense, x = nn.Linear(2, 2), paddle.ones([3, 2])
    monkeypatch.setattr(current_builder(), "apply", None)
    halves = paddle.split(paddle.concat([dense(x).tanh() * 2, x + x], 1), 2, 1)
    assert [half.reshape([-1]).shape for half in halves] == [[6], [6]]


def test_a_list_that_the_caller_changes_is_read_anew():
    x, shape = paddle.ones([2, 3]), [3, 2]
    assert x.reshape(shape).shape == [3, 2]
    shape[:] = [6, 1]
    assert x.reshape(shape).shape == [6, 1] and x.reshape([3, 2]).shape == [3, 2]
