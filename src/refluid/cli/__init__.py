"""The `refluid` command. Each subcommand is the `command` of the module of its name."""

import importlib
import pkgutil
from typing import Any

import click

from refluid import __version__
from refluid.errors import RefluidError
from refluid.launch.tracebacks import wants_full_traceback


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except RefluidError as error:
            if wants_full_traceback():
                raise
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Run PaddlePaddle Fluid scripts and models, unchanged."""


# These modules import the rest of refluid inside their functions, so that --help needs no torch.
for _module in pkgutil.iter_modules(__path__):
    if not _module.name.startswith("_"):
        main.add_command(
            importlib.import_module(f"{__name__}.{_module.name}").command, _module.name
        )
