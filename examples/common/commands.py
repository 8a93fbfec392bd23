"""The `refluid` command, from inside an example."""

import shlex

import click

from refluid.cli import main


def run_refluid(*arguments: object) -> None:
    """Show the command, as you would type it, and run it."""
    words = [str(argument) for argument in arguments]
    print(f"$ refluid {shlex.join(words)}")
    try:
        main(words, standalone_mode=False)
    except click.ClickException as error:
        raise SystemExit(error.message) from None
