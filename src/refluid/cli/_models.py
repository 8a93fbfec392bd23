"""What the commands that run a model share."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from refluid.errors import FileError

if TYPE_CHECKING:
    from refluid.inference.loading import Deployed

F = TypeVar("F", bound=Callable[..., None])

PATH = click.Path(path_type=Path)


def running_options(command: F) -> F:
    """MODEL, and how to run it on what."""
    for option in (
        click.option(
            "--threads", type=click.IntRange(min=1), help="By default, one for each core."
        ),
        click.option("--engine", type=click.Choice(["auto", "onnxruntime", "executor"])),
        click.option(
            "--input",
            "inputs",
            multiple=True,
            metavar="NAME=FILE.npy",
            help="An input, its offsets as NAME.lod0, or an .npz archive of several.",
        ),
        click.argument("model", type=PATH),
    ):
        command = option(command)
    return command


def load(model: Path, engine: str | None, threads: int | None) -> "Deployed":
    from refluid.inference import AnalysisConfig
    from refluid.inference.loading import deploy

    config = AnalysisConfig(model)
    if engine:
        config.set_engine(engine)
    if threads:
        config.set_cpu_math_library_num_threads(threads)
    return deploy(*config.source(), config.options())


def check_output(path: Path | None, kind: str, sources: Iterable[Path]) -> None:
    """A command may replace its own kind of result, but nothing else, and nothing that it reads."""
    from refluid.formats.content import identify

    if path is not None and path.exists():
        is_read = any(source.exists() and path.samefile(source) for source in sources)
        if is_read or identify(path).name != kind:
            raise FileError(
                f"{path} exists, and is {'an input' if is_read else 'no earlier result'} of this command",
                fix="write to another name",
            )
