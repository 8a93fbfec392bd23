"""Who sees a write. The tables were read from Paddle 1.8.5 and 2.2.2."""

import copy

import numpy as np
import paddle
import pytest
from paddle import fluid, nn

from refluid.errors import ProgramError

layers = fluid.layers
VIEWS = {
    "detach": lambda x: x.detach(),
    "reshape": lambda x: layers.reshape(x, [6]),
    "squeeze": lambda x: layers.squeeze(x, [0]),
    "unsqueeze": lambda x: layers.unsqueeze(x, [0]),
    "flatten": paddle.flatten,
    "a view of a view": lambda x: x.detach().flatten().unsqueeze(0),
}
COPIES = {
    "fluid's flatten": layers.flatten,
    "index": lambda x: x[0],
    "new axis": lambda x: x[None],
    "assign": layers.assign,
    "assign into": lambda x: layers.assign(x, paddle.zeros([1])),
    "cast": lambda x: x.astype("float32"),
    "clone": lambda x: x.clone(),
    "transpose": lambda x: x.T,
    "expand": lambda x: x.expand([1, 2, 3]),
    "split": lambda x: x.split(1)[0],
    "to_tensor": paddle.to_tensor,
    "a slice of a view": lambda x: x.flatten()[1:],
}


def descend(x):
    x.stop_gradient = False
    x.sum().backward()
    paddle.optimizer.SGD(1.0, [x]).step()


WRITES = {
    "set_value": lambda x: x.set_value(np.zeros(x.shape, "float32")),
    "in place": lambda x: x.scale_(0.0),
    "subscript": lambda x: x.__setitem__(..., 0.0),
    "optimizer": descend,
}


def parameter():
    return paddle.create_parameter([1, 2, 3], "float32", attr=fluid.initializer.Constant(1.0))


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("make", [lambda: paddle.ones([1, 2, 3]), parameter])
def test_on_paddle_2_only_views_see_a_write(make, write, paddle2_mode):
    x = make()
    derived = {name: derive(x) for name, derive in (VIEWS | COPIES).items()}
    WRITES[write](x)
    assert {name for name, y in derived.items() if not y.numpy().any()} == set(VIEWS)


@pytest.mark.parametrize("write", ["set_value", "in place", "subscript"])
@pytest.mark.parametrize("make", [lambda: paddle.ones([1, 2, 3]), parameter])
def test_on_paddle_2_only_a_write_to_a_view_reaches_the_original(make, write, paddle2_mode):
    for name, derive in (VIEWS | COPIES).items():
        x = make()
        WRITES[write](derive(x))
        assert x.numpy().any() == (name in COPIES), name
        assert x.shape == [1, 2, 3]


@pytest.mark.parametrize("write", WRITES)
def test_fluid_has_no_views(write, fluid_mode):
    x = parameter()
    derived = [derive(x) for derive in (VIEWS | COPIES).values()]
    WRITES[write](x)
    assert all(y.numpy().all() for y in derived)


def test_a_whole_subscript_and_cpu_give_the_tensor_itself(paddle2_mode):
    x = paddle.ones([2])
    assert x[:] is x and x[...] is x and x.cpu() is x


def test_training_a_slice_leaves_what_it_was_cut_from(paddle2_mode):
    images = paddle.ones([2, 3])
    descend(images[0])
    assert images.numpy().all()


def test_a_write_through_a_view_has_a_gradient(paddle2_mode):
    value, target = paddle.to_tensor([2.0], stop_gradient=False), paddle.zeros([2, 2])
    target.reshape([4])[3] = value
    (target * target).sum().backward()
    assert value.grad.tolist() == [4]


def test_a_write_through_detach_changes_values_and_keeps_history(paddle2_mode):
    x = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
    y = 3 * x
    y.detach().zero_()
    y.sum().backward()
    assert y.tolist() == [0, 0] and x.grad.tolist() == [3, 3]


def test_a_view_follows_a_filter_whose_memory_was_rearranged(paddle2_mode):
    conv = nn.Conv2D(2, 2, 2)
    flat = conv.weight.detach().flatten()
    conv(paddle.ones([1, 2, 3, 3])).sum().backward()
    paddle.optimizer.SGD(1.0, conv.parameters()).step()
    np.testing.assert_array_equal(flat.numpy(), conv.weight.numpy().ravel())


def test_backward_refuses_a_parameter_that_was_overwritten_after_its_use(paddle2_mode):
    weight = parameter()
    loss = (weight * weight).sum()
    weight.detach().scale_(2.0)
    with pytest.raises(ProgramError, match="changed in place"):
        loss.backward()
    (weight * weight).sum().backward()
    assert (weight.grad.numpy() == 4).all()


@pytest.mark.parametrize(("zero_copy", "shares"), [(None, True), (True, True), (False, False)])
def test_fluids_to_variable_shares_the_array(zero_copy, shares, fluid_mode):
    array = np.zeros(2, "float32")
    x = fluid.dygraph.to_variable(array, zero_copy=zero_copy)
    derived = [x[:1], x.detach(), layers.reshape(x, [2, 1]), layers.assign(x)]
    array[0] = 5
    assert (x.numpy()[0] == 5) == shares and not any(y.numpy().any() for y in derived)
    x.set_value(np.ones(2, "float32"))
    assert (array[1] == 1) == shares


def test_paddle_2s_to_variable_copies(paddle2_mode):
    array = np.zeros(2, "float32")
    x = fluid.dygraph.to_variable(array, zero_copy=True)
    array[0] = 5
    assert not x.numpy().any()


def test_a_leaf_that_is_updated_by_hand_keeps_its_gradient(paddle2_mode):
    x = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
    (x * x).sum().backward()
    with paddle.no_grad():
        x.subtract_(0.25 * x.grad)
    assert x.is_leaf and x.tolist() == [0.5, 1] and x.grad.tolist() == [2, 4]


def test_a_write_under_no_grad_keeps_a_results_history(paddle2_mode):
    x = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
    y = x * 2
    with paddle.no_grad():
        y[0] = 0.0
    (y * y).sum().backward()
    assert x.grad.tolist() == [0, 16]


def test_a_gradient_that_the_script_holds_stays_current(paddle2_mode):
    x = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
    (x * x).sum().backward()
    held, kept = x.grad, [x.grad.clone(), copy.deepcopy(x.grad), x.grad[:2]]
    x.clear_grad()
    assert held.tolist() == [0, 0]
    (3 * x).sum().backward()
    held.scale_(2.0)
    assert x.grad.tolist() == [6, 6] and all(each.tolist() == [2, 4] for each in kept)


def test_a_py_layer_that_gives_back_a_parameter_gives_a_copy(paddle2_mode):
    class Same(paddle.autograd.PyLayer):
        forward = backward = staticmethod(lambda context, x: x)

    weight = parameter()
    result = Same.apply(weight)
    descend(weight)
    assert result.numpy().all()
