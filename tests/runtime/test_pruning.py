"""`use_prune`, and optimizers in `fetch_list`. The numbers are Paddle 1.8.5's."""

import numpy as np
import pytest

from refluid import fluid
from refluid.errors import ProgramError

layers, SGD = fluid.layers, fluid.optimizer.SGD


def weight(name):
    return layers.create_parameter(
        [1], "float32", name, default_initializer=fluid.initializer.Constant(1)
    )


def stored(*names):
    return [np.array(fluid.global_scope().find_var(name).get_tensor()).item() for name in names]


def test_a_pruned_run_keeps_the_optimizer_and_its_schedule_and_drops_other_effects(exe):
    layers.increment(layers.create_global_var([1], 0, "float32", True, name="count"))
    loss = layers.mean(weight("w") * 2)
    SGD(layers.exponential_decay(0.1, 1, 0.5)).minimize(loss)
    exe.run(fluid.default_startup_program())
    for _ in range(2):
        exe.run(fetch_list=[loss], use_prune=True)
    assert stored("w", "count") == pytest.approx([0.7, 0])


@pytest.mark.parametrize("options", [{}, {"use_prune": True}])
@pytest.mark.parametrize(("chosen", "after"), [(0, [0.75, 1]), (1, [0.5, 0.5])])
@pytest.mark.parametrize("clone", [False, True])
def test_a_fetched_optimizer_runs_alone_and_needs_only_its_own_feeds(
    exe, options, chosen, after, clone
):
    maker, judge = weight("maker"), weight("judge")
    losses = [fluid.data("x0", [1]) * maker, fluid.data("x1", [1]) * (maker + judge) * 2]
    steps = [SGD(0.25).minimize(loss) for loss in losses]
    main = fluid.default_main_program()
    exe.run(fluid.default_startup_program())
    feed, fetches = {f"x{chosen}": np.float32([1])}, [losses[chosen], steps[chosen]]
    assert len(exe.run(main.clone() if clone else main, feed, fetches, **options)) == 1
    assert stored("maker", "judge") == after


def test_clipping_and_decay_come_along_with_a_fetched_optimizer(exe):
    loss, clip = weight("w") * 8, fluid.clip.GradientClipByGlobalNorm(1.0)
    step = SGD(0.25, regularization=fluid.regularizer.L2Decay(1.0), grad_clip=clip).minimize(loss)
    exe.run(fluid.default_startup_program())
    exe.run(fetch_list=[step])
    assert stored("w") == [0.5]


def test_a_fed_inner_value_cuts_off_what_computes_it(exe):
    inner = fluid.data("x", [1]) * 2
    loss = layers.mean(weight("w") * inner)
    SGD(1.0).minimize(loss)
    exe.run(fluid.default_startup_program())
    assert exe.run(feed={inner.name: np.float32([5])}, fetch_list=[loss], use_prune=True) == [5]
    assert stored("w") == [-4]


def test_an_optimizer_of_another_program_is_refused(exe):
    loss = weight("w") * 2
    testing = fluid.default_main_program().clone(for_test=True)
    with pytest.raises(ProgramError, match="sgd operator"):
        exe.run(testing, fetch_list=[SGD(1.0).minimize(loss)])
