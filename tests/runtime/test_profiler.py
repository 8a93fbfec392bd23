import json

import numpy as np

from refluid import fluid

layers = fluid.layers


def test_the_tables_name_the_largest_layer_and_the_trace_has_its_backward_pass(
    exe, tmp_path, capsys
):
    small = layers.fc(fluid.data("x", [None, 4]), 1024)
    largest = layers.conv2d(layers.reshape(small, [-1, 16, 8, 8]), 512, 7, padding=3)
    fluid.optimizer.SGD(0.1).minimize(layers.mean(largest))
    exe.run(fluid.default_startup_program())
    feed = {"x": np.ones((32, 4), "float32")}
    exe.run(feed=feed)
    with fluid.profiler.profiler("CPU", "total", tmp_path / "trace.json"):
        exe.run(feed=feed)
        fluid.profiler.reset_profiler()
        exe.run(feed=feed)
    by_operator, by_line, _ = capsys.readouterr().out.split("\n\n")
    assert "conv2d" in by_operator.splitlines()[1]
    assert "largest = layers.conv2d(" in by_line.splitlines()[1]
    names = [
        event["name"] for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    ]
    assert names.count("conv2d") == names.count("conv2d_grad") == 1
