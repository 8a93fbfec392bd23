import paddle
from paddle import nn


def test_a_summary_lists_shapes_and_counts(paddle2_mode, capsys):
    net = nn.Sequential(nn.Conv2D(1, 2, 3), nn.BatchNorm2D(2))
    assert paddle.summary(net, (None, 1, 5, 5)) == {"total_params": 28, "trainable_params": 24}
    assert "Conv2D-1       [1, 1, 5, 5]  [1, 2, 3, 3]  20" in capsys.readouterr().out
    assert net.training and net[1]._variance.tolist() == [1, 1]
