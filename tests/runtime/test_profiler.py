import json
import subprocess
import sys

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


def test_run_profiles_an_unchanged_script(tmp_path):
    (tmp_path / "net.py").write_text(
        "import numpy as np, paddle.fluid as fluid\n"
        "small = fluid.layers.fc(fluid.data('x', [None, 2]), 2)\n"
        "large = fluid.layers.py_func(lambda x: __import__('time').sleep(1) or x, small, small)\n"
        "exe = fluid.Executor(fluid.CPUPlace())\n"
        "exe.run(fluid.default_startup_program())\n"
        "exe.run(feed={'x': np.ones((1, 2), 'float32')}, fetch_list=[large])\n"
    )
    command = [sys.executable, "-m", "refluid", "run", "--profile", "net.py"]
    output = subprocess.run(
        command, cwd=tmp_path, check=True, capture_output=True, text=True
    ).stdout
    assert "net.py:3" in output.partition("share  line\n")[2].splitlines()[0]
    assert json.loads((tmp_path / "refluid-trace.json").read_bytes())["traceEvents"]
