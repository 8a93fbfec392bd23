"""Dense layers in a row, compiled, against plain products in float64."""

import itertools

import pytest
import torch

from refluid.ops.fused.linear import fused_fc_stack

PLAIN = {"": lambda x: x, "relu": torch.relu, "sigmoid": torch.sigmoid, "tanh": torch.tanh}


@pytest.mark.parametrize("frozen", [(), (0,), (0, 1, 4), (2, 6)])
@pytest.mark.parametrize(
    ("rows", "widths", "activations"),
    [
        (37, [600, 70, 33, 1], ["tanh", "relu", ""]),
        (1, [5, 1, 130, 17], ["sigmoid", "", "tanh"]),
        (520, [3, 16, 64, 9], ["", "relu", "sigmoid"]),
        (2, [7, 7, 7, 7], ["relu", "tanh", "relu"]),
    ],
)
def test_results_and_gradients(rows, widths, activations, frozen, two_threads, open_gates):
    weights = [torch.randn(a, b) / a**0.5 for a, b in itertools.pairwise(widths)]
    given = [torch.randn(rows, widths[0]), *weights, *map(torch.randn, widths[1:])]
    seed = torch.randn(widths[-1], rows).T

    def plain(x, weights, biases, activations):
        for weight, bias, name in zip(weights, biases, activations, strict=True):
            x = PLAIN[name](x @ weight + bias)
        return x

    def derivatives(function, dtype):
        x = [t.to(dtype, copy=True).requires_grad_(i not in frozen) for i, t in enumerate(given)]
        y = function(x[0], x[1:4], x[4:], activations=activations)
        return y, *torch.autograd.grad(y, [t for t in x if t.requires_grad], seed.to(dtype))

    found = derivatives(fused_fc_stack, torch.float32)
    assert found[0].grad_fn.name() == "StackBackward"
    for actual, wanted in zip(found, derivatives(plain, torch.float64), strict=True):
        limit = 1e-5 * wanted.abs().max().item()
        torch.testing.assert_close(actual.double(), wanted, rtol=0, atol=limit)
