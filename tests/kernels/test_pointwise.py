"""The compiled loop of a chain against the operators' own kernels, at kinks and extremes too."""

import math

import pytest
import torch

from refluid import plain
from refluid.ir import OPERATORS
from refluid.kernels import open_gates
from refluid.kernels.pointwise.formula import Node, Primitive
from refluid.kernels.pointwise.tracing import InexpressibleError, trace
from refluid.ops.fused.batch_norm import fused_batch_norm
from refluid.ops.fused.pointwise import Chain, Link, fused_pointwise, is_expressible

KINKS = [0, 1, -1, 2.5, -2.5, 3, -3, 6, 24, 0.3, 1e-20]
EXTREMES = [-85, 85, -200, 200, 1e30, -1e30, math.inf, -math.inf, math.nan]


def link(name, *operands, **attrs):
    return Link(OPERATORS[name], tuple(attrs.items()), operands)


def alone(definition):
    return link(definition.type, *range(sum(not slot.optional for slot in definition.inputs)))


POINTWISE = [
    op for op in OPERATORS.values() if op.pointwise and not op.random and op.type != "cast"
]
EXPRESSIBLE = {op.type: alone(op) for op in POINTWISE if is_expressible(alone(op))}


def assert_as_plain(function, *inputs, order=1, **tolerance):
    """The result and its derivatives up to `order`, wherever the plain ones are finite."""

    def derivatives():
        torch.manual_seed(0)
        leaves = [x.clone().requires_grad_() for x in inputs]
        found = level = [function(*leaves)]
        for left in reversed(range(order)):
            total = sum((y * torch.randn(y.shape)).sum() for y in level)
            level = torch.autograd.grad(
                total, leaves, create_graph=bool(left), materialize_grads=True
            )
            found = [*found, *level]
        return found

    with open_gates():
        got = derivatives()
    with plain():
        wanted = derivatives()
    tolerance = {"rtol": 1e-4, "atol": 1e-5} | tolerance
    torch.testing.assert_close(got[0], wanted[0], equal_nan=True, **tolerance)
    for ours, theirs in zip(got[1:], wanted[1:], strict=True):
        torch.testing.assert_close(
            ours.where(theirs.isfinite(), theirs), theirs, equal_nan=True, **tolerance
        )


def test_the_usual_activations_are_expressible():
    usual = "relu relu6 leaky_relu hard_swish hard_sigmoid swish sigmoid tanh scale clip elementwise_div"
    assert set(usual.split()) <= EXPRESSIBLE.keys()


@pytest.mark.parametrize("name", EXPRESSIBLE)
def test_each_operator_keeps_its_values_and_gradients(name):
    count = len(EXPRESSIBLE[name].operands)
    chain = Chain((EXPRESSIBLE[name],), (-1,) * count, 1)
    for values, order in ((KINKS + EXTREMES, 0), (KINKS + EXTREMES[:4], 1)):
        x = torch.tensor(values)
        inputs = [x] if count == 1 else torch.cartesian_prod(x, x).T.contiguous()
        assert_as_plain(lambda *x: fused_pointwise(x, chain=chain), *inputs, order=order)


def test_a_sigmoid_far_below_zero_keeps_its_digits():
    chain, x = Chain((link("sigmoid", 0),), (-1,), 1), torch.tensor([-30.0, -85])
    assert_as_plain(lambda x: fused_pointwise([x], chain=chain), x, atol=0)


def test_a_kernel_with_a_derivative_of_its_own_is_not_traced():
    class Straight(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x * 2)

    with pytest.raises(InexpressibleError):
        trace(Straight.apply, Node(Primitive.INPUT))


GATED = (
    link("elementwise_mul", 0, 1),
    link("sigmoid", 3),
    link("elementwise_sub", 4, 2),
    link("elementwise_mul", 3, 5),
)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(
    ("shapes", "axis"),
    [
        ([(3, 5, 4, 7), (5,), (3, 5, 4, 7)], 1),
        ([(40, 3, 700), (700,), (1,)], -1),
        ([(3000, 3), (1, 3), (3,)], -1),
        ([(4, 1), (1, 6), (4, 6)], -1),
    ],
)
def test_operands_of_any_shape_and_order(shapes, axis, order, two_threads):
    chain, inputs = Chain(GATED, (-1, axis, -1), len(shapes[0])), [*map(torch.randn, shapes)]
    if axis == 1:
        inputs[0] = inputs[0].contiguous(memory_format=torch.channels_last)
    assert_as_plain(lambda *x: fused_pointwise(x, chain=chain), *inputs, order=order, atol=1e-3)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("has_shortcut", [False, True])
@pytest.mark.parametrize("name", ["relu6", "hard_swish", "swish", "assign"])
def test_a_batch_norm_applies_any_activation(name, has_shortcut, order, two_threads):
    def normalized(x, scale, bias, *shortcut):
        activation = Chain((link(name, 0),), (-1,), 4)
        return fused_batch_norm(
            x, scale, bias, torch.zeros(5), torch.ones(5), *shortcut, activation=activation
        )[0]

    shapes = [(3, 5, 7, 9), (5,), (5,), (3, 5, 7, 9)][: 3 + has_shortcut]
    assert_as_plain(
        normalized, *(3 * torch.randn(shape) for shape in shapes), order=order, atol=1e-3
    )
