"""Each mistake in using paddle.Model is named, and the advice mends it."""

import numpy as np
import paddle
import pytest
from paddle import nn

from refluid.errors import ArgumentError

pytestmark = pytest.mark.usefixtures("paddle2_mode")
X, Y = np.eye(3, dtype="float32"), np.int64([[0], [1], [2]])


class TwoHeads(nn.Layer):
    def __init__(self):
        super().__init__()
        self.dense = nn.Linear(3, 3, nn.initializer.Assign(X))

    def forward(self, x):
        return self.dense(x), -x


class Dicts(paddle.io.Dataset):
    def __len__(self):
        return 3

    def __getitem__(self, index):
        return {"x": X[index], "y": Y[index]}


def samples(*fields):
    return paddle.io.TensorDataset([paddle.to_tensor(field) for field in fields])


def fit(network=None, data=None, loss=None, metrics=None, inputs=None):
    model = paddle.Model(network or nn.Linear(3, 3), inputs)
    optimizer = paddle.optimizer.SGD(0.0, model.parameters())
    model.prepare(optimizer, loss or nn.CrossEntropyLoss(), metrics)
    data = samples(X, Y) if data is None else data
    model.fit(data, batch_size=3, verbose=0)
    return model.evaluate(data, batch_size=3, verbose=0)


def both_heads(main, auxiliary, label):
    return nn.functional.cross_entropy(main + auxiliary, label)


SPEC = paddle.static.InputSpec([None, 3])
MISTAKES = {
    "2 outputs and then the batch's 1 label": (
        lambda: fit(TwoHeads()),
        lambda: fit(TwoHeads(), loss=both_heads),
    ),
    "end in its label": (lambda: fit(data=samples(X)), fit),
    "given 2 inputs, but Linear takes": (
        lambda: fit(inputs=[SPEC] * 2),
        lambda: fit(inputs=[SPEC]),
    ),
    "is the class CrossEntropyLoss": (lambda: fit(loss=nn.CrossEntropyLoss), fit),
    "`metrics` cannot be 'acc'": (
        lambda: fit(metrics=["acc"]),
        lambda: fit(metrics=[paddle.metric.Accuracy()]),
    ),
    "TensorDataset": (lambda: fit(data=X), lambda: fit(data=samples(X, Y))),
    "not a function": (lambda: fit(data=lambda: iter([(X, Y)])), fit),
    "a sample is a dict": (lambda: fit(data=Dicts()), fit),
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_is_named_and_its_advice_works(words):
    mistake, mended = MISTAKES[words]
    with pytest.raises(ArgumentError, match=words):
        mistake()
    assert np.isfinite(mended()["loss"]).all()


def test_accuracy_does_not_take_an_auxiliary_output_for_the_label():
    assert fit(TwoHeads(), loss=both_heads, metrics=paddle.metric.Accuracy())["acc"] == 1


def test_a_type_error_of_the_users_own_loss_stays_theirs():
    with pytest.raises(TypeError, match="has no len"):
        fit(loss=lambda scores, label: len(3))
