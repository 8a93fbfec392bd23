"""Paddle's guards against zero and infinity, on the Executor and in ONNX. Values are Paddle 1.8.5's."""

import math

import numpy as np
import pytest
import torch
from export.running import on_onnx

from refluid import errors, fluid
from refluid.ops.fused.attention import fused_dot_attention
from refluid.ops.recurrent.gru import gru
from refluid.ops.sequence.crf import linear_chain_crf
from refluid.values import LoD, Ragged

layers = fluid.layers
SCORES = np.float32([[0, 120, 1, -np.inf]])
TINY = math.exp(-64)


def first_class():
    return layers.zeros([1, 1], "int64")


GUARDED = {  # The function, its input, its result, and the gradient of that one's sum.
    "softmax": (layers.softmax, SCORES, [TINY, 1, TINY, TINY], [0, 0, 0, 0]),
    "log": (lambda x: layers.log(layers.softmax(x)), SCORES, [-64, 0, -64, -64], [1, -3, 1, 1]),
    "log_softmax": (lambda x: layers.log_softmax(x), SCORES, [-64, 0, -64, -64], [1, -3, 1, 1]),
    "two best": (
        lambda x: layers.log(layers.softmax(x, axis=0)),
        np.float32([[0], [0], [-1e9]]),
        np.float32([0, 0, -64]) - math.log(2),
        [-0.5, -0.5, 1],
    ),
    "joined loss": (
        lambda x: layers.softmax_with_cross_entropy(x, first_class()),
        *(SCORES, [64], [-1, 1, 0, 0]),
    ),
    "mean loss": (
        lambda x: layers.mean(layers.cross_entropy(layers.softmax(x), first_class())),
        *(SCORES, [64], [-1, 1, 0, 0]),
    ),
    "cosine of zeros": (
        lambda x: layers.cos_sim(x, layers.ones([1, 2], "float32")),
        *(np.float32([[0, 0]]), [0], [7071.068, 7071.068]),
    ),
    "steep leaky_relu": (lambda x: layers.leaky_relu(x, 2.0), np.float32([-1, 3]), [-1, 6], [1, 2]),
}


@pytest.mark.parametrize("name", GUARDED)
def test_results_and_gradients(name, exe):
    function, values, result, gradient = GUARDED[name]
    x = fluid.data("x", values.shape)
    x.stop_gradient = False
    y = function(x)
    ((lowered, _),) = on_onnx(fluid.default_main_program(), {"x": values}, [y.name])
    fetches = [y, *fluid.gradients(layers.reduce_sum(y), x)]
    found, slope = exe.run(feed={"x": values}, fetch_list=fetches)
    np.testing.assert_allclose([found.ravel(), lowered.ravel()], [result] * 2, rtol=1e-5)
    np.testing.assert_allclose(slope.ravel(), gradient, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("cause", ["mask", "scores"])
def test_attention_that_cannot_tell_its_keys_apart_weighs_them_evenly(cause):
    q, k, mask = torch.randn(1, 1, 3, 2), torch.randn(1, 1, 4, 2), torch.full((1, 1, 3, 4), -1e9)
    if cause == "scores":
        q, k, mask = torch.full_like(q, 1e5), torch.full_like(k, 1e5), None
    v = torch.randn(1, 1, 4, 2, requires_grad=True)
    fused_dot_attention(q, k, v, mask).sum().backward()
    torch.testing.assert_close(v.grad, torch.full_like(v, 3 / 4))


def test_a_ctc_label_cannot_hold_the_blank_and_the_fix_works(exe):
    def loss(classes, blank):
        with fluid.program_guard(fluid.Program()):
            lengths = (layers.fill_constant([1], "int64", count) for count in (2, 2))
            label = layers.assign(np.int32([[1, 0]]))
            y = layers.warpctc(
                layers.ones([2, 1, classes], "float32"), label, blank, False, *lengths
            )
            return exe.run(fetch_list=[y])[0].item()

    with pytest.raises(errors.RangeError, match=r"(?s)the blank.* 5 wide and pass blank=4"):
        loss(4, 0)
    assert loss(5, 4) == pytest.approx(2 * math.log(5))


def test_attention_broadcasts_as_its_parts_do():
    q, k, v, bias = (torch.randn(shape) for shape in [(1, 3, 2), (1, 4, 2), (4, 2), (5, 1, 1, 4)])
    torch.testing.assert_close(
        fused_dot_attention(q, k, v, bias), (q @ k.mT + bias).softmax(-1) @ v
    )


def test_a_crf_whose_probabilities_underflow():
    """Each row's likely tag cannot be followed, so two paths tie at -1000."""
    x = Ragged(torch.tensor([[0.0, -1000], [-1000, 0]]), LoD.from_lengths([2]))
    transition = torch.tensor([[0.0, 0], [0, 0], [0, -1e4], [-1e4, 0]])
    cost = linear_chain_crf(x, transition, torch.tensor([0, 0]))
    assert cost.item() == pytest.approx(math.log(2), abs=1e-3)


def test_a_gru_gate_never_opens_wholly():
    x = Ragged(torch.tensor([[50.0, 0, 50]], dtype=torch.float64), LoD.from_lengths([1]))
    state = gru(x, torch.zeros(1, 3, dtype=torch.float64)).data
    assert state.item() == pytest.approx(1 / (1 + math.exp(-13)), abs=1e-12)
