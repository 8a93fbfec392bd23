"""The sequence convolution in fewer multiplications, against the plain product in float64."""

import pytest
import torch

from refluid.kernels.gemm.product import multiply
from refluid.kernels.sequence import winograd
from refluid.ops.fused.sequences import fused_sequence_conv
from refluid.ops.sequence.windows import convolve_sequences
from refluid.values import LoD, Ragged

LENGTHS = [1, 0, 2, 3, 4, 5, 300, 9, 0, 251]


@pytest.mark.parametrize(
    ("length", "start", "width", "outputs"),
    [(3, -1, 32, 96), (4, -2, 96, 32), (5, -2, 64, 64), (3, 2, 32, 32), (4, -7, 32, 32)],
)
def test_results_and_gradients(length, start, width, outputs, two_threads):
    lod = LoD.from_lengths(LENGTHS)
    given = (
        torch.randn(lod.num_rows, width),
        torch.randn(length, width, outputs),
        torch.randn(outputs),
    )
    seed = torch.randn(lod.num_rows, outputs)

    def plain(x, filter, bias):
        return convolve_sequences(Ragged(x, lod), filter.flatten(0, 1), start, length, bias)

    def derivatives(function, dtype):
        inputs = [x.to(dtype, copy=True).requires_grad_() for x in given]
        y = function(*inputs)
        return y, *torch.autograd.grad(y, inputs, seed.to(dtype))

    wanted = derivatives(plain, torch.float64)
    for function in plain, lambda *inputs: winograd.Convolve.apply(*inputs, lod, start):
        for actual, expected in zip(derivatives(function, torch.float32), wanted, strict=True):
            limit = 1e-5 * expected.abs().max().item()
            torch.testing.assert_close(actual.double(), expected, rtol=0, atol=limit)


def test_the_fused_operator_convolves_each_sequence_alone():
    x, filter, bias = torch.randn(7, 4), torch.randn(3, 4, 5), torch.randn(5)
    rows = Ragged(x, LoD.from_lengths([2, 5]))
    actual = fused_sequence_conv(
        rows, filter.flatten(0, 1), bias, contextLength=3, contextStart=-1, activation_type="tanh"
    )
    each = [
        torch.conv1d(part.T, filter.permute(2, 1, 0), bias, padding=1) for part in x.split([2, 5])
    ]
    torch.testing.assert_close(actual.data, torch.cat(each, 1).T.tanh())


def test_a_compiled_loop_leaves_the_processor_s_tiny_numbers_as_they_were():
    tiny = torch.full((8, 8), 1e-20)
    assert multiply(tiny, tiny).max() < 1e-38
    assert (tiny * tiny).min() > 0
