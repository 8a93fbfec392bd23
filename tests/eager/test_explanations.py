import paddle
import pytest
from paddle import nn

from refluid.errors import ProgramError, RangeError, ShapeError

pytestmark = pytest.mark.usefixtures("paddle2_mode")


def message(kind, call):
    with pytest.raises(kind) as caught:
        call()
    assert len(str(caught.value).splitlines()) <= 25
    return str(caught.value)


def test_an_error_has_the_users_line_and_names():
    def step():
        features = paddle.ones([2, 5])
        return nn.Linear(4, 3)(features)

    text = message(ShapeError, step)
    assert "`features`" in text and "linear_0.w_0" in text
    assert "return nn.Linear(4, 3)(features)" in text


def test_an_id_out_of_range_is_named():
    text = message(RangeError, lambda: nn.Embedding(5, 2)(paddle.to_tensor([9])))
    assert "9" in text and "5 rows" in text


@pytest.mark.parametrize(
    ("select", "origin"),
    [(paddle.masked_select, "masked_select"), (lambda x, mask: x[mask], "a mask")],
)
def test_a_size_that_depends_on_the_data_says_so(select, origin):
    labels = paddle.to_tensor([0, 0, 0, 1])
    picked = select(paddle.ones([4, 4]), labels.unsqueeze(0) == labels.unsqueeze(1))
    text = message(ShapeError, lambda: (picked * 2).reshape([4, -1]))
    assert f"came from {origin}" in text and "depends on the data" in text and "10 items" in text


def test_a_reduction_forgets_where_a_size_came_from():
    total = paddle.masked_select(paddle.ones([3]), paddle.ones([3], "bool")).sum()
    text = message(ShapeError, lambda: total.reshape([2]))
    assert "depends on the data" not in text


def test_a_computed_zero_is_explained_as_a_copied_dimension():
    x = paddle.ones([2, 3, 32])
    folded = paddle.shape(x)[-1] // 64
    text = message(ShapeError, lambda: paddle.reshape(x, [2, 3, folded, 16]))
    assert "computed from tensors" in text and "copies that dimension" in text and "is 32" in text


def test_a_forgotten_super_init_is_named():
    class Net(nn.Layer):
        def __init__(self):
            self.inner = nn.Linear(1, 1)

    assert "super().__init__()" in message(ProgramError, Net)
