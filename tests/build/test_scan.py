import numpy as np
import paddle
import pytest
from paddle.static import InputSpec

from refluid.errors import ArgumentError


class Tagger(paddle.nn.Layer):
    def __init__(self, cell):
        super().__init__()
        self.rnn = paddle.nn.BiRNN(cell(3, 4), cell(3, 4))

    def forward(self, x, lengths):
        return self.rnn(x, sequence_length=lengths)[0]


@pytest.mark.parametrize("cell", [paddle.nn.LSTMCell, paddle.nn.GRUCell])
def test_a_scan_with_lengths_is_saved_for_any_number_of_steps(cell, paddle2_mode, tmp_path):
    model, prefix = Tagger(cell), str(tmp_path / "model")
    paddle.jit.save(model, prefix, [InputSpec([None, None, 3]), InputSpec([None], "int64")])
    for steps in 2, 5:
        x, lengths = paddle.rand([2, steps, 3]), paddle.to_tensor([steps, 1])
        loaded = paddle.jit.load(prefix)(x, lengths)
        np.testing.assert_allclose(loaded.numpy(), model(x, lengths).numpy(), atol=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        lambda: paddle.fluid.layers.LSTMCell(2, activation=paddle.fluid.layers.relu),
        lambda: paddle.fluid.dygraph.GRUUnit(6, origin_mode=True),
    ],
)
def test_a_unit_refuses_what_fluid_ignored(make, fluid_mode):
    with pytest.raises(ArgumentError, match="Fluid ignored"):
        make()


def test_an_lstm_unit_takes_its_own_activations_by_name(fluid_mode):
    layers = paddle.fluid.layers
    cell = layers.LSTMCell(2, gate_activation=layers.sigmoid, activation=layers.tanh)
    zeros = layers.zeros([1, 2], "float32")
    assert cell(zeros, [zeros, zeros])[0].numpy().tolist() == [[0, 0]]
