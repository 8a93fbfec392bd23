"""`refluid check`."""

import collections
import os
import sys
from pathlib import Path

import click

_PLACES_SHOWN = 3


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


@click.command()
@click.option("--all", "show_all", is_flag=True, help="List every use, not only the first three.")
@click.option("--api", type=click.Choice(["1", "2"]), help="As for `refluid run`.")
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
def command(paths: tuple[Path, ...], show_all: bool, api: str | None) -> None:
    """List what refluid lacks of a script, a project or a model.

    Nothing is run. It finds missing names, keyword arguments and operators, but not methods of
    objects, names from `import *`, or names that are computed. The exit code is 1 if any is found.
    """
    if api:
        os.environ["REFLUID_API"] = api
    from tqdm import tqdm

    from refluid.cli._gaps import Gap, files_to_check, gaps_in

    files = [file for path in paths for file in files_to_check(path)]
    places: dict[Gap, dict[str, None]] = collections.defaultdict(dict)
    affected = set()
    for file in tqdm(files, unit="file", delay=2, leave=False, disable=None):
        for where, gap in gaps_in(file):
            places[gap][where] = None
            affected.add(file)
    for gap, uses in sorted(places.items(), key=lambda item: -len(item[1])):
        shown = list(uses)[: None if show_all else _PLACES_SHOWN]
        more = [f"... and {len(uses) - len(shown)} more"] if len(uses) > len(shown) else []
        click.echo(
            "\n  ".join([gap.cause, *shown, *more, *([f"fix: {gap.fix}"] if gap.fix else [])])
        )
    if not places:
        click.echo(f"Nothing is missing in {_counted(len(files), 'file')}.")
        return
    click.echo(
        f"\n{_counted(len(places), 'problem')}, in {len(affected)} of {_counted(len(files), 'file')}."
    )
    sys.exit(1)
