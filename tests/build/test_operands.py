"""Operands are neither truncated nor broadcast against what the script plainly means."""

import numpy as np
import paddle
import pytest
from paddle import fluid, nn
from paddle.nn import functional as F

from refluid.errors import DTypeError

COUNTS, MASK = np.array([4, 1, 6]), np.array([True, False, True])
FRACTIONS, WHOLE = np.float32([0.5, 1.5, 2.5]), np.float32([8, 0, 4])
SIGNS = ["+", "-", "*", "/", "**", "<", "==", ">="]


@pytest.mark.parametrize("sign", SIGNS)
@pytest.mark.parametrize("wrap", [paddle.to_tensor, np.asarray])
def test_integers_meet_fractions_as_floats(sign, wrap, paddle2_mode):
    result = eval(f"x {sign} y", {"x": paddle.to_tensor(COUNTS), "y": wrap(FRACTIONS)})
    np.testing.assert_allclose(result.numpy(), eval(f"COUNTS {sign} FRACTIONS"), rtol=1e-6)


def test_whole_floats_become_integers_as_on_paddle(paddle2_mode):
    product = paddle.to_tensor(COUNTS) * paddle.to_tensor(WHOLE)
    assert product.dtype == paddle.int64 and product.tolist() == [32, 0, 24]


def test_a_quotient_and_a_gradient_are_kept_even_for_whole_floats(paddle2_mode):
    counts, eights = paddle.to_tensor(COUNTS), paddle.to_tensor([8.0], stop_gradient=False)
    assert (counts / eights.detach()).tolist() == [0.5, 0.125, 0.75]
    (counts * eights).sum().backward()
    assert eights.grad.tolist() == [11]


def test_narrow_types_widen_where_values_would_be_lost(paddle2_mode):
    mask = paddle.to_tensor(MASK)
    assert (mask * paddle.to_tensor(FRACTIONS)).tolist() == [0.5, 0, 2.5]
    assert (mask * paddle.to_tensor(COUNTS)).tolist() == [4, 0, 6]
    assert (1 - mask).tolist() == [0, 1, 0] and (mask * 3).tolist() == [3, 0, 3]
    assert (paddle.to_tensor([1], "int32") + paddle.to_tensor([2**40])).item() == 2**40 + 1
    assert (paddle.to_tensor([2.0]) * paddle.to_tensor([1j])).item() == 2j


def test_functions_of_integers_keep_their_fractions(paddle2_mode):
    counts = paddle.to_tensor([4, 1])
    assert (
        paddle.scale(counts, 0.5).tolist() == fluid.layers.scale(counts, 0.5).tolist() == [2, 0.5]
    )
    assert fluid.layers.pow(counts, 0.5).tolist() == [2, 1] and counts.mean().item() == 2.5
    assert paddle.scale(counts, 2.0).dtype == paddle.int64


def test_a_program_refuses_fractions_that_its_integers_would_drop(exe):
    counts, weights = fluid.data("counts", [3], "int64"), fluid.data("weights", [3])
    product, below, mended = counts * weights, counts < weights, counts.astype("float32") * weights

    def run(target, values):
        program = fluid.default_main_program().prune([target.name], ["counts", "weights"])
        return exe.run(program, {"counts": COUNTS, "weights": values}, [target.name])[0].tolist()

    assert run(product, WHOLE) == [32, 0, 24] and run(below, FRACTIONS) == [False, True, False]
    with pytest.raises(DTypeError, match=r"(?s)`weights`.*int64.*astype\('float32'\)"):
        run(product, FRACTIONS)
    assert run(mended, FRACTIONS) == [2, 1.5, 15]


LOSSES = {
    "mse": F.mse_loss,
    "l1": F.l1_loss,
    "smooth_l1": F.smooth_l1_loss,
    "square_error": F.square_error_cost,
    "fluid's mse": fluid.layers.mse_loss,
    "fluid's MSELoss": lambda x, y: fluid.dygraph.MSELoss()(x, y),
    "fluid's L1Loss": lambda x, y: fluid.dygraph.L1Loss()(x, y),
    "fluid's BCELoss": lambda x, y: fluid.dygraph.BCELoss(y)(x, y),
    "MSELoss": lambda x, y: nn.MSELoss()(x, y),
    "log_loss": F.log_loss,
    "kl_div": F.kl_div,
    "margin_ranking": lambda x, y: F.margin_ranking_loss(x, y, y, 0.5),
    "bce": lambda x, y: F.binary_cross_entropy(x, y, y),
    "bce_with_logits": lambda x, y: F.binary_cross_entropy_with_logits(
        x, y, y, pos_weight=paddle.to_tensor([2.0])
    ),
    "focal": F.sigmoid_focal_loss,
}


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("shapes", [([3, 1], [3]), ([3], [3, 1])])
def test_each_prediction_meets_its_own_label(name, shapes, paddle2_mode):
    x, y = paddle.to_tensor([0.2, 0.5, 0.9]).reshape(shapes[0]), paddle.to_tensor([0.1, 1.0, 0.6])
    loss, paired = (LOSSES[name](x, y.reshape(shape)) for shape in shapes[::-1])
    np.testing.assert_allclose(loss.numpy().ravel(), paired.numpy().ravel(), rtol=1e-6)


def test_labels_meet_predictions_in_a_program_too(exe):
    loss = fluid.layers.mse_loss(fluid.data("x", [None, 1]), fluid.data("y", [None]))
    assert exe.run(feed={"x": FRACTIONS[:, None], "y": FRACTIONS}, fetch_list=[loss])[0] == 0


def test_increment_leaves_its_input_only_in_paddle_2s_function(paddle2_mode):
    step = paddle.zeros([1])
    assert (paddle.increment(step).item(), step.item()) == (1, 0)
    assert fluid.layers.increment(step) is step and step.item() == 1


def test_adding_feature_maps_one_pixel_apart_leaves_their_declared_shapes():
    x, y = (fluid.layers.data(name, [2, size, size]) for name, size in (("x", 7), ("y", 8)))
    y = fluid.layers.relu(y)
    assert (x + y).shape == (-1, 2, 7, 7) and y.shape == (-1, 2, 8, 8)


@pytest.mark.parametrize("wrap", [float, lambda value: paddle.to_tensor([value])])
def test_integers_are_assigned_no_fractions(wrap, paddle2_mode):
    counts = paddle.to_tensor(COUNTS)
    counts[0] = wrap(2.0)
    with pytest.raises(DTypeError, match="astype"):
        counts[1] = wrap(2.5)
    assert counts.tolist() == [2, 1, 6]
