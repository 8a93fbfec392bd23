"""`refluid quantize`."""

from pathlib import Path

import click

from refluid.cli._models import PATH, check_output


@click.command()
@click.argument("model", type=PATH)
@click.option(
    "--calibration",
    type=PATH,
    required=True,
    metavar="DATA.npz",
    help="One array for each input, with typical samples along its first axis.",
)
@click.option("-o", "--output", type=PATH, required=True, metavar="OUT.onnx")
@click.option(
    "--reduce-range", is_flag=True, help="7-bit weights, for x86 processors that lack VNNI."
)
def command(model: Path, calibration: Path, output: Path, reduce_range: bool) -> None:
    """Make an int8 ONNX model, and report its error on the calibration data.

    MODEL is a saved model's folder, prefix or graph file, or a float32 .onnx file.
    """
    from refluid.formats.saving import save_file
    from refluid.inference.quantization import quantize
    from refluid.io.arrays import read_archive

    check_output(output, "ONNX", [model])
    done = quantize(model, read_archive(calibration), reduce_range)
    save_file(output, done.model)
    click.echo(f"wrote {output}: {len(done.model) / 1e6:.3g} MB, {done.products} products in int8")
    click.echo(f"against float32, on the {done.samples} calibration samples:")
    for found in done.deviations:
        parts = []
        if found.reshaped < done.samples:
            parts.append(f"mean error {found.relative:.2%} of the mean value")
            parts.append(f"largest error {found.largest:.3g}")
        if found.same_top is not None:
            parts.append(f"the same top class in {found.same_top:.1%}")
        if found.reshaped:
            parts.append(f"another shape in {found.reshaped} samples")
        click.echo(f"  {found.name}: {', '.join(parts)}")
