"""`refluid predict`."""

from pathlib import Path

import click

from refluid.cli._models import PATH, check_output, load, running_options


@click.command()
@running_options
@click.option("-o", "--output", type=PATH, help="Write the results to this .npz archive.")
def command(
    model: Path,
    inputs: tuple[str, ...],
    engine: str | None,
    threads: int | None,
    output: Path | None,
) -> None:
    """Run a model once, and print its results.

    MODEL is a saved model's folder, prefix or graph file, or an .onnx file.
    """
    import numpy as np

    from refluid.formats.foreign import write_npz
    from refluid.formats.saving import save_file
    from refluid.inference.batches import lod_of
    from refluid.inference.samples import for_inputs, run_on_files
    from refluid.io.arrays import read_named_arrays

    check_output(output, "NPZ", map(Path, inputs))
    arrays = read_named_arrays(inputs)
    deployed = load(model, engine, threads)
    results = run_on_files(deployed, for_inputs(arrays, deployed.inputs, "--input"))
    if output is not None:
        save_file(output, lambda file: write_npz(results, file))
    for name in deployed.fetches:
        array, lod = results[name], lod_of(results, name)
        click.echo(f"{name}: {array.dtype} {list(array.shape)}" + (f", LoD {lod}" if lod else ""))
        click.echo(np.array2string(array, threshold=100, precision=6))
