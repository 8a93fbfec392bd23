"""The flags that every example takes, and the report that every example ends with."""

import sys
from argparse import ArgumentDefaultsHelpFormatter, ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


class Figure(NamedTuple):
    """A held-out result, and the bounds that it must keep on the generated data."""

    name: str
    value: float
    at_least: float = -float("inf")
    at_most: float = float("inf")
    format: str = ".1%"


def make_parser(name: str, description: str | None, *, steps: int, data: str) -> ArgumentParser:
    """The common flags. `data` says what the user's own folder must hold."""
    parser = ArgumentParser(
        f"refluid run -m examples.{name}",
        description=description,
        formatter_class=ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--data", type=Path, help=f"your own data, in place of the generated: a folder with {data}")
    add("--encoding", default="utf-8-sig", help="of the list files, such as gbk or utf-16")
    add("--out", type=Path, default=Path("output", name), help="the folder for all that is written")
    add("--steps", type=int, default=steps, help="train each model up to this step")
    add("--resume", action="store_true", help="go on from the checkpoints in --out")
    add("--seed", type=int, default=1, help="for the data, the weights and the batches")
    add("--quick", action="store_true", help="a trial: little data, 3 steps and no goals")
    return parser


def parse_flags(parser: ArgumentParser, argv: Sequence[str] | None) -> Namespace:
    if parser.parse_args(argv).quick:
        parser.set_defaults(steps=3)
    flags = parser.parse_args(argv)
    if flags.steps < 1 or flags.seed < 1:  # To Fluid, a seed of 0 means none.
        parser.error("--steps and --seed must be 1 or more")
    if flags.resume and not flags.out.is_dir():
        parser.error(f"there is nothing to resume in {flags.out}: pass the earlier run's --out")
    flags.out.mkdir(parents=True, exist_ok=True)
    return flags


def conclude(flags: Namespace, *figures: Figure) -> None:
    """Print the figures, and exit with an error if a full run on generated data missed one."""
    missed = []
    for name, value, at_least, at_most, spec in figures:
        print(f"{name}: {value:{spec}}")
        if not at_least <= value <= at_most:
            goal = at_most if value > at_most else at_least
            missed.append(f"{name} is {value:{spec}}, and its goal is {goal:{spec}}")
    if missed and flags.data is None and not flags.quick:
        sys.exit("\n".join(missed))
