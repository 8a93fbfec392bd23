"""`refluid inspect`."""

import dataclasses
import json
from pathlib import Path

import click

from refluid.errors import RefluidError

_TENSORS_SHOWN = 20


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@click.argument("page", required=False, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")
@click.option("--html", is_flag=True, help="Draw the graph in one page: into PAGE, or printed.")
@click.option("--all", "every_tensor", is_flag=True, help="List every tensor.")
def command(path: Path, page: Path | None, as_json: bool, html: bool, every_tensor: bool) -> None:
    """Say what a model, checkpoint or weights file is, and how to load it.

    PATH is a file, a folder, or the prefix of a checkpoint's files.
    """
    if page and not (html and page.suffix.lower() in (".html", ".htm")):
        raise click.UsageError("give one PATH; after --html may follow a page, such as graph.html")
    if html and as_json and not page:
        raise click.UsageError("--json and --html cannot both be printed; name a page after --html")

    from refluid.formats.saving import save_file
    from refluid.io.describing import as_text, describe
    from refluid.io.page import as_html

    try:
        about, program = describe(path)
        drawn = as_html(about, program).encode(errors="replace") if html else b""
        if page:
            save_file(page, drawn)
    except RefluidError as error:
        raise click.ClickException(str(error)) from None
    if as_json:
        click.echo(json.dumps(dataclasses.asdict(about), indent=2))
    elif html:
        click.echo(f"wrote {page}" if page else drawn)
    else:
        click.echo(as_text(about, None if every_tensor else _TENSORS_SHOWN))
    if about.problems:
        raise SystemExit(1)
