"""Runs the graphs that refluid builds for the parity cases on real Paddle.

    python tests/parity/run_on_paddle.py PADDLE_PYTHON [TOPIC...]

Each must load there, and give the recorded outputs. With Paddle 2.2.2, name the `v2_` topics.
"""

import argparse
import multiprocessing
import os
import pickle
import subprocess
import sys
import warnings

sys.path[0] = os.path.dirname(sys.path[0])

import numpy as np

from parity import store
from parity.compare import assert_same_arrays


def graphs(topics):
    """On refluid: each case's serialized graph, and the names of its outputs."""
    import refluid
    from refluid.errors import FileError
    from refluid.formats.graph import serialize_program

    refluid.install()
    for topic in topics:
        for name, case in store.table(topic).items():
            with case.built() as (main, _, outputs):
                try:
                    if any(op.type == "backward_grad" for block in main.blocks for op in block.ops):
                        raise FileError("Paddle has no `backward` operator")
                    yield f"{topic}/{name}", serialize_program(main), [v.name for v in outputs]
                except FileError as error:
                    print(f"skipped {topic}/{name}: {error.cause}")


def run(key, graph, names):
    """On Paddle, in a process of its own: a graph that it dislikes can crash it."""
    from parity.case import fluid

    topic, name = key.split("/", 1)
    case, expected = store.table(topic)[name], store.recording(key)
    try:
        program, exe = fluid.Program.parse_from_string(graph), fluid.Executor(fluid.CPUPlace())
        with case.built() as (_, feed, _):
            for _ in range(case.steps):
                fetched = exe.run(program, feed, names, return_numpy=False)
        outputs = {str(index): np.array(tensor) for index, tensor in enumerate(fetched)}
        assert_same_arrays(outputs, expected["outputs"], case.tolerance, "outputs")
        assert [tensor.lod() for tensor in fetched] == expected["lods"], "another LoD"
    except Exception as error:
        summary = " ".join(str(error).split("Error Message Summary")[-1].strip(":-\n ").split())
        sys.exit(f"{key}: {type(error).__name__}: {summary[:300]}")


def run_all(built):
    import paddle

    getattr(paddle, "enable_static", lambda: None)()
    failed = []
    for key, graph, names in built:
        (
            store.table(key.split("/")[0]),
            store.recordings(key.split("/")[0]),
        )  # Once, not in each child.
        process = multiprocessing.Process(target=run, args=(key, graph, names))
        process.start()
        process.join()
        failed += [key] if process.exitcode else []
    print(f"{len(built) - len(failed)} of {len(built)} run on Paddle {paddle.__version__}")
    return "failed: " + " ".join(failed) if failed else 0


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1:] == ["-"]:
        sys.exit(run_all(pickle.load(sys.stdin.buffer)))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", metavar="PADDLE_PYTHON")
    parser.add_argument("topics", nargs="*", metavar="TOPIC")
    args = parser.parse_args()
    chosen = args.topics or [topic for topic in store.TOPICS if not topic.startswith("v2_")]
    built = pickle.dumps(list(graphs(chosen)), protocol=2)
    sys.exit(subprocess.run([args.python, __file__, "-"], input=built).returncode)
