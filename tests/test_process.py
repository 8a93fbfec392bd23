"""What refluid does to the process around it: nothing on import, and no hang after a fork."""

import os
import platform
import subprocess
import sys

import pytest

needs_glibc = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

# Nothing is written to the arrays, so they take addresses and no memory.
HELD = """
import numpy as np

def heap_megabytes():
    with open("/proc/self/maps") as maps:
        spans = [line.split()[0].split("-") for line in maps if "[heap]" in line]
    return sum(int(end, 16) - int(start, 16) for start, end in spans) >> 20

def held_megabytes():
    arrays = [np.empty(100 << 20, "uint8") for _ in range(30)]
    del arrays[:-1]
    return heap_megabytes()

def step(fluid):
    fluid.Executor(fluid.CPUPlace()).run(fetch_list=[fluid.layers.ones([1], "float32")])
"""


def run(source, tmp_path, *command, **variables):
    script = tmp_path / "script.py"
    script.write_text(source)
    kept = {
        k: v
        for k, v in os.environ.items()
        if not k.startswith(("MALLOC_", "REFLUID_", "PYTHONPATH"))
    }
    arguments = [sys.executable, *command, script]
    done = subprocess.run(
        arguments, env=kept | variables, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@needs_glibc
@pytest.mark.parametrize("api", ["1", "2"])
def test_an_import_changes_nothing_for_the_process(api, tmp_path):
    source = """
import gc, signal, sys, threading, torch

def state():
    hooks = sys.excepthook, threading.excepthook, sys.unraisablehook, signal.getsignal(signal.SIGINT)
    threads = torch.get_num_threads(), torch.get_num_interop_threads(), threading.active_count()
    return hooks, threads, gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()

before = state()
from refluid import fluid
assert state() == before
import refluid
refluid.install()  # Asked for by name, this does shorten tracebacks.
before = state()
import paddle, paddle.fluid
paddle.enable_static()
step(fluid)
assert state() == before
assert held_megabytes() < 1000
"""
    run(HELD + source, tmp_path, REFLUID_API=api)


@needs_glibc
def test_refluid_run_keeps_a_bounded_pool(tmp_path):
    source = """
import paddle.fluid as fluid
before = held_megabytes()
step(fluid)
print(held_megabytes() - before)
"""
    assert 1700 < int(run(HELD + source, tmp_path, "-m", "refluid", "run")) < 1900


@needs_fork
def test_a_forked_child_computes_on_every_engine_and_ends(tmp_path):
    source = """
import os, signal, sys, threading, numpy as np, torch
from refluid import fluid

torch.set_num_threads(2)
layers, exe = fluid.layers, fluid.Executor(fluid.CPUPlace())
y = layers.conv2d(fluid.data("x", [None, 8, 64, 64]), 16, 3, act="tanh")
pooled = layers.sequence_pool(fluid.data("rows", [None, 64], lod_level=1), "sum")
exe.run(fluid.default_startup_program())
folder = os.path.join(os.path.dirname(__file__), "model")
fluid.io.save_inference_model(folder, ["x"], [y], exe)
predictor = fluid.core.create_paddle_predictor(fluid.core.AnalysisConfig(folder))
x = np.random.rand(4, 8, 64, 64).astype("float32")
rows = fluid.create_lod_tensor(np.ones((8000, 64), "float32"), [[4000] * 2], fluid.CPUPlace())

def results():
    served = predictor.run([fluid.core.PaddleTensor(x)])[0].as_ndarray()
    return [served, *exe.run(feed={"x": x, "rows": rows}, fetch_list=[y, pooled])]

expected = results()
assert predictor.engine == "onnxruntime"
if not (child := os.fork()):
    signal.alarm(60)
    np.testing.assert_equal(results(), expected)
    sys.exit(0)  # Unlike os._exit, this frees the predictor.
assert os.waitpid(child, 0)[1] == 0
np.testing.assert_equal(results(), expected)
"""
    run(source, tmp_path)
