"""Each parameter has its own state, a saved state loads whole or not at all, and clips take effect."""

import numpy as np
import paddle
import pytest
from paddle import fluid

from refluid.errors import MissingValueError

ZEROS = fluid.initializer.Constant(0.0)


def named_linear():
    return fluid.dygraph.Linear(2, 1, fluid.ParamAttr("stem", initializer=ZEROS), False)


ADAMS = {
    "fluid": lambda parameters, rate=0.1: fluid.optimizer.Adam(rate, parameter_list=parameters),
    "paddle2": lambda parameters, rate=0.1: paddle.optimizer.Adam(rate, parameters=parameters),
}


def step(optimizer, left, right):
    x = fluid.dygraph.to_variable(np.ones((1, 2), "float32"))
    loss = fluid.layers.reduce_sum(left(x) - right(x))
    loss.backward()
    optimizer.minimize(loss)
    optimizer.clear_gradients()


def towers(make):
    with fluid.unique_name.guard():
        left, right = named_linear(), named_linear()
    return make(left.parameters() + right.parameters()), left, right


def arrays(optimizer):
    return {name: np.array(value) for name, value in optimizer.state_dict().items()}


@pytest.mark.parametrize("api", ADAMS)
def test_parameters_of_one_name_have_their_own_moments_also_after_resuming(api, fluid_mode):
    optimizer, left, right = towers(ADAMS[api])
    for _ in range(2):
        step(optimizer, left, right)
    resumed = ADAMS[api](left.parameters() + right.parameters())
    resumed.set_state_dict(arrays(optimizer))
    step(resumed, left, right)
    # With a constant gradient each step of Adam moves a weight by the rate.
    np.testing.assert_allclose([left.weight.numpy(), -right.weight.numpy()], -0.3, atol=1e-5)
    assert sorted(a.item() for n, a in arrays(resumed).items() if "beta1" in n) == pytest.approx(
        [0.9**4] * 2
    )


@pytest.mark.parametrize("api", ADAMS)
@pytest.mark.parametrize("spoil", ["lose one", "rename all"])
def test_a_state_with_a_gap_is_refused_before_any_update(api, spoil, fluid_mode):
    optimizer, left, right = towers(ADAMS[api])
    step(optimizer, left, right)
    saved = arrays(optimizer)
    if spoil == "lose one":
        del saved["stem_moment2_0"]
    else:
        saved = {f"other_{name}": value for name, value in saved.items()}
    resumed, left, right = towers(ADAMS[api])
    with pytest.raises(MissingValueError, match="lacks `stem"):
        resumed.set_state_dict(saved)
        step(resumed, left, right)
    assert not left.weight.numpy().any()


def test_a_state_without_its_schedule_is_refused_and_the_advice_works(paddle2_mode):
    optimizer, left, right = towers(ADAMS["paddle2"])
    step(optimizer, left, right)
    saved, schedule = arrays(optimizer), paddle.optimizer.lr.ExponentialDecay(0.1, 0.5)
    resumed = ADAMS["paddle2"](left.parameters() + right.parameters(), schedule)
    with pytest.raises(MissingValueError, match="LR_Scheduler"):
        resumed.set_state_dict(saved)
    resumed.set_state_dict(saved | {"LR_Scheduler": schedule.state_dict()})
    assert resumed.get_lr() == 0.1


def test_an_imperative_warm_up_starts_at_its_rate_and_resumes_what_follows(fluid_mode):
    def make():
        later = fluid.dygraph.ExponentialDecay(1.0, 1, 0.5)
        return fluid.dygraph.learning_rate_scheduler.LinearLrWarmup(later, 3, 0.4, 1.0)

    first = make()
    assert [float(first()) for _ in range(3)] == pytest.approx([0.6, 0.8, 0.25])
    resumed = make()
    resumed.set_dict(first.state_dict())
    assert float(resumed()) == 0.125


def test_a_run_that_is_all_warm_up_has_its_rates(exe):
    rate = fluid.layers.linear_lr_warmup(fluid.layers.polynomial_decay(0.1, -6), 10, 0.0, 0.1)
    exe.run(fluid.default_startup_program())
    rates = [exe.run(fetch_list=[rate])[0].item() for _ in range(3)]
    assert rates == pytest.approx([0, 0.01, 0.02])


def minimized(name, optimizer=None):
    """A weight of 0 whose gradient is 3."""
    weight = fluid.layers.create_parameter([1], "float32", name, default_initializer=ZEROS)
    (optimizer or fluid.optimizer.SGD(1.0)).minimize(fluid.layers.mean(weight * 3.0))


def after_a_step(exe, *names):
    exe.run(fluid.default_startup_program())
    return [value.item() for value in exe.run(fetch_list=list(names))]


def test_a_clip_that_is_set_after_minimize_clips(exe):
    minimized("w")
    fluid.clip.set_gradient_clip(fluid.clip.GradientClipByValue(2.0))
    fluid.clip.set_gradient_clip(fluid.clip.GradientClipByGlobalNorm(0.5))
    assert after_a_step(exe, "w") == [pytest.approx(-0.5)]


def test_a_clip_between_two_minimizes_is_for_the_second_alone(exe):
    minimized("first")
    second = fluid.layers.create_parameter([1], "float32", "second", default_initializer=ZEROS)
    fluid.clip.set_gradient_clip(fluid.clip.GradientClipByValue(0.5))
    fluid.optimizer.SGD(1.0).minimize(fluid.layers.mean(second * 3.0), parameter_list=[second])
    assert after_a_step(exe, "first", "second") == [-3, -0.5]


def test_minimize_hands_a_replaced_backward_its_arguments_by_keyword(exe):
    class Replaced(fluid.optimizer.SGD):
        def backward(self, loss, **kwargs):
            return super().backward(loss, **kwargs)

    minimized("w", Replaced(1.0))
    assert after_a_step(exe, "w") == [-3]
