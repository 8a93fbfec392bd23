import pytest
import torch
from torch.testing import assert_close

from refluid.errors import ShapeError
from refluid.ops.update import adaptive, fused, rules
from refluid.values import SelectedRows

# Each operator's number of states, its scalar inputs, and its attributes.
RULES = {
    "sgd": (fused.merged_sgd, 0, [0.1], {}),
    "momentum": (fused.merged_momentum, 1, [0.1], {"mu": 0.9}),
    "nesterov": (fused.merged_momentum, 1, [0.1], {"mu": 0.9, "use_nesterov": True}),
    "adagrad": (fused.merged_adagrad, 1, [0.1], {}),
    "adam": (fused.merged_adam, 2, [0.8, 0.9, 0.1], {}),
    "lazy-adamw": (
        fused.merged_adam,
        2,
        [0.8, 0.9, 0.1],
        {"lazy_mode": True, "decoupled_coeff": [0.5]},
    ),
}


def step(rule, tables, grad, decay=0.0):
    op, count, scalars, attrs = RULES[rule]
    param, *states = tables = tables[: count + 1]
    others = [*states, *(torch.tensor([value]) for value in scalars)]
    op([param], [grad], *([item] for item in others), regularization_coeff=[decay], **attrs)
    return tables


@pytest.mark.parametrize("decay", [0.0, 0.3])
@pytest.mark.parametrize("rows", [[4, 1, 4], []])
@pytest.mark.parametrize("rule", RULES)
def test_compiled_row_loops_match_the_plain_form(rule, rows, decay):
    tables, values = torch.rand(3, 6, 19), torch.randn(len(rows), 19)
    results = [
        step(
            rule,
            list(tables.to(dtype, copy=True)),
            SelectedRows(torch.tensor(rows, dtype=torch.int64), values.to(dtype), 6),
            decay,
        )
        for dtype in (torch.float32, torch.float64)  # Only float32 is compiled.
    ]
    assert_close(results[0], [table.float() for table in results[1]])


@pytest.mark.parametrize("last", ["param", "grad", "state"])
@pytest.mark.parametrize("rule", RULES)
def test_memory_order_changes_nothing(rule, last):
    param, grad, *states = torch.rand(4, 2, 3, 2, 2)
    expected = step(rule, [x.clone() for x in (param, *states)], grad, 0.1)

    def ordered(x, name):
        return x.contiguous(memory_format=torch.channels_last) if name == last else x

    tables = [ordered(param, "param"), *(ordered(state, "state") for state in states)]
    assert_close(step(rule, tables, ordered(grad, "grad"), 0.1), expected)


def test_a_broadcast_gradient_is_read_whole():
    (param,) = step("sgd", [torch.zeros(40)], torch.ones(1).expand(40))
    assert_close(param, torch.full([40], -0.1))


def test_state_of_another_size_is_refused():
    with pytest.raises(ShapeError, match="same checkpoint"):
        step("momentum", [torch.zeros(4), torch.zeros(3)], torch.ones(4))


def test_a_master_copy_keeps_what_half_precision_would_lose():
    param, master = torch.ones(1, dtype=torch.bfloat16), torch.ones(1)
    for _ in range(100):
        fused.sgd(param, torch.ones_like(param), torch.tensor([0.001]), master)
    assert_close(param, torch.tensor([0.9], dtype=torch.bfloat16))


def test_lr_ratio_scales_the_step_and_the_decay():
    def stepped(rate, ratio):
        param, scalars = torch.ones(2), (torch.tensor([x]) for x in (0.9, 0.999, rate))
        state = torch.zeros(2, 2)
        fused.adamw(param, torch.ones(2), *state, *scalars, with_decay=True, lr_ratio=ratio)
        return param

    assert_close(stepped(0.2, 0.5), stepped(0.1, 1.0))


def test_rescale_grad_comes_before_the_velocity():
    param, velocity = torch.zeros(2, 1)
    fused.momentum(param, torch.tensor([8.0]), velocity, torch.ones(1), mu=0.5, rescale_grad=0.25)
    assert (param.item(), velocity.item()) == (-2, 2)


def test_lamb_with_bias_correction_advances_its_powers():
    param, powers = torch.tensor([3.0, 4.0]), torch.tensor([[0.9], [0.999]])
    inputs = param, torch.tensor([1.0, -2.0]), *torch.zeros(2, 2), *powers, torch.tensor([0.1])
    direction = torch.tensor([1.0, -1.0]) + 0.5 * param
    expected = param - 0.1 * 5 * direction / direction.norm()
    adaptive.lamb(*inputs, weight_decay=0.5, bias_correction=True)
    assert_close(param, expected)
    assert_close(powers, torch.tensor([[0.9], [0.999]]) ** 2)


def test_sparse_ftrl_leaves_other_rows_alone():
    param, gradient = torch.ones(3, 1), SelectedRows(torch.tensor([1, 1]), torch.ones(2, 1), 3)
    rules.ftrl(param, gradient, *torch.zeros(2, 3, 1), torch.tensor([0.25]))
    assert param.flatten().tolist() == [1, 0.75, 1]


def test_proximal_rules_shrink_towards_zero():
    rate, penalties = torch.tensor([0.5]), {"l1": 1.0, "l2": 2.0}
    plain, adaptive = torch.tensor([[4.0, 1.25], [4.0, 0.75]])
    rules.proximal_gd(plain, torch.full([2], 2.0), rate, **penalties)
    rules.proximal_adagrad(adaptive, torch.full([2], 2.0), torch.zeros(2), rate, **penalties)
    assert (plain.tolist(), adaptive.tolist()) == ([1.25, 0], [1.5, 0])
