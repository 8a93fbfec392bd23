"""The one way in which a step is timed, on any runtime and on Python 3.7."""

import json
import pickle
import sys
import time

import numpy as np

MARK = "benchmark: "
THREADS = 2


def peak_mb():
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (
        20 if sys.platform == "darwin" else 10
    )


def say(**figures):
    print(MARK + json.dumps(figures), flush=True)


def median_seconds(step, batches, seconds):
    """Of as many steps as fit in `seconds`, and of one at least. Making a batch is not counted."""
    times, start = [], time.perf_counter()
    while not times or time.perf_counter() - start < seconds:
        batch = next(batches)
        begin = time.perf_counter()
        step(batch)
        times.append(time.perf_counter() - begin)
    return float(np.median(times))


def take_turns(step, batches):
    """Warm up and say the first results. Then time a turn for each line of seconds on stdin."""
    first = [np.sort(np.ravel(step(next(batches))))[-5:].tolist() for _ in range(2)]
    say(values=first[0] + first[1])
    for line in sys.stdin:
        say(step_s=median_seconds(step, batches, float(line)), peak_mb=peak_mb())


def predict_with(inputs, run, output):
    """A step over a predictor's tensor handles. A batch maps each name to (array, LoD offsets)."""

    def step(batch):
        for name, (data, lod) in batch.items():
            inputs[name].copy_from_cpu(data)
            if lod:
                inputs[name].set_lod(lod)
        run()
        return output.copy_to_cpu()

    return step


def saved_batches(folder):
    """What `step_fluid.py NET save FOLDER` left."""
    return [
        {
            name: (np.frombuffer(data, dtype).reshape(shape).copy(), lod)
            for name, (data, dtype, shape, lod) in batch.items()
        }
        for batch in pickle.loads((folder / "batches.pickle").read_bytes())
    ]
