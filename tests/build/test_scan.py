import numpy as np
import paddle
import pytest
from paddle.static import InputSpec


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
