"""`refluid export`."""

from pathlib import Path

import click

_PATH = click.Path(path_type=Path)
_MOST_LISTED = 8


@click.command()
@click.argument("model", type=_PATH)
@click.option("-o", "--output", type=_PATH, required=True, help="The ONNX file to write.")
@click.option(
    "--params", type=_PATH, help="The weights, where the folder has several files of them."
)
@click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="NAME=FILE.npy",
    help="An input to check the result on. NAME.lod0=FILE.npy gives the offsets of its LoD.",
)
def command(model: Path, output: Path, params: Path | None, inputs: tuple[str, ...]) -> None:
    """Write a saved inference model as ONNX.

    MODEL is its folder, its prefix or its graph file. The result is checked against the Executor, on
    generated inputs of several sizes, and nothing is written if they differ. Sizes that the graph
    does not fix are left open. LoD level k of an input or output x is the int64 tensor x.lod<k>.
    """
    from refluid.export.exporting import export
    from refluid.io.arrays import read_named_arrays
    from refluid.io.models import read_model

    done = export(read_model(model, params), output, read_named_arrays(inputs))
    click.echo(f"wrote {output}")
    lines = [f"input {name}: {spec}" for name, spec in done.inputs.items()]
    if len(lines) > _MOST_LISTED:
        lines[_MOST_LISTED:] = [f"and {len(lines) - _MOST_LISTED} more inputs"]
    for line in [*lines, *(f"output {name}" for name in done.outputs)]:
        click.echo(f"  {line}")
    if done.checks:
        click.echo(f"it matches the Executor on {done.checks} input{'s' * (done.checks > 1)}")
    for note in done.notes:
        click.echo(f"note: {note}", err=True)
