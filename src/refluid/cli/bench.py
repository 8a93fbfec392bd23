"""`refluid bench`."""

import time
from pathlib import Path

import click

from refluid.cli._models import load, running_options

_WARM_UP_CALLS = 5


@click.command()
@running_options
@click.option("--seconds", type=click.FloatRange(min=0), default=3.0, show_default=True)
def command(
    model: Path, inputs: tuple[str, ...], engine: str | None, threads: int | None, seconds: float
) -> None:
    """Time a model's calls, and print the percentiles of their latency.

    MODEL is a saved model's folder, prefix or graph file, or an .onnx file. With no --input, it is
    timed on one generated sample.
    """
    import numpy as np

    from refluid.inference.batches import spec_in
    from refluid.inference.samples import for_inputs, generated_for, run_on_files
    from refluid.io.arrays import read_named_arrays

    arrays, start = read_named_arrays(inputs), time.perf_counter()
    deployed = load(model, engine, threads)
    loading = time.perf_counter() - start
    batch = for_inputs(arrays, deployed.inputs, "--input") if inputs else generated_for(deployed)
    for _ in range(_WARM_UP_CALLS):
        run_on_files(deployed, batch)
    times: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or not times:
        deployed.run(batch)
        times.append(time.perf_counter() - start)
    for name in deployed.feeds[:8]:
        click.echo(f"input `{name}`: {spec_in(batch, name)}" + ("" if inputs else ", generated"))
    click.echo(f"engine: {deployed.engine}, since {deployed.reason}")
    click.echo(f"loaded in {loading:.2f} s; {len(times)} calls timed")
    for label, percent in {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}.items():
        click.echo(f"{label} {1e3 * np.percentile(times, percent):10.3f} ms")
