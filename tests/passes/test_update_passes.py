import collections

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from refluid import fluid
from refluid.passes.merge_updates import merge_updates

layers, optimizers, L2Decay = fluid.layers, fluid.optimizer, fluid.regularizer.L2Decay
FEED = {"x": np.linspace(-1, 1, 24, dtype="float32").reshape(6, 4)}


def network():
    hidden = layers.fc(fluid.data("x", [None, 4]), 3, param_attr=fluid.ParamAttr(learning_rate=0.5))
    return layers.mean(layers.square(layers.fc(hidden, 2)))


def merged_types(fetches=()):
    program = fluid.default_main_program().clone()
    merge_updates(program, fetches)
    return collections.Counter(op.type for op in program.global_block().ops if op.role)


@pytest.mark.parametrize("kind", ["SGD", "Adagrad", "Adam"])
def test_updates_and_their_decay_become_one_operator(kind):
    getattr(optimizers, kind)(0.1, regularization=L2Decay(0.1)).minimize(network())
    assert merged_types() == {"backward_grad": 1, "scale": 1, f"merged_{kind.lower()}": 1}


def test_a_fetched_gradient_still_includes_its_decay(exe):
    w = layers.create_parameter(
        [1], "float32", "w", default_initializer=fluid.initializer.Constant(3)
    )
    optimizers.SGD(1.0, regularization=L2Decay(0.5)).minimize(w * 2.0)
    exe.run(fluid.default_startup_program())
    assert exe.run(fetch_list=["w@GRAD", w]) == [3.5, -0.5]


def test_two_updates_of_one_parameter_stay_apart():
    adam = optimizers.Adam(0.1)
    pairs = adam.backward(network())
    adam.apply_gradients(pairs)
    adam.apply_gradients(pairs)
    assert merged_types()["merged_adam"] == 2


def trained(exe, recompute):
    """The state after two steps, and how many elements autograd kept for them."""
    torch.manual_seed(0)
    main, startup, scope, kept = fluid.Program(), fluid.Program(), fluid.Scope(), []
    with fluid.program_guard(main, startup), fluid.unique_name.guard():
        hidden, checkpoints = fluid.data("x", [None, 4]), []
        for _ in range(3):
            inner = layers.dropout(layers.batch_norm(layers.fc(hidden, 16), act="tanh"), 0.3)
            hidden = hidden + layers.fc(inner, 4)
            checkpoints.append(hidden)
        optimizer = optimizers.Momentum(0.1, 0.9)
        if recompute:
            optimizer = optimizers.RecomputeOptimizer(optimizer)
            optimizer._set_checkpoints(checkpoints)
        optimizer.minimize(layers.mean(layers.square(hidden)))
    exe.run(startup, scope=scope)
    with torch.autograd.graph.saved_tensors_hooks(
        lambda x: kept.append(x.numel()) or x, lambda x: x
    ):
        for _ in range(2):
            fetched = exe.run(main, FEED, [inner, checkpoints[0].grad_name], scope=scope)
    names = sorted(scope.local_var_names())
    return [*fetched, *(np.array(scope.find_var(name).get_tensor()) for name in names)], sum(kept)


def test_recomputing_gives_the_same_numbers_and_keeps_less(exe):
    (expected, plain_size), (found, size) = trained(exe, False), trained(exe, True)
    for one, other in zip(found, expected, strict=True):
        assert_allclose(one, other, 1e-5, 1e-6)
    assert size < 0.7 * plain_size
