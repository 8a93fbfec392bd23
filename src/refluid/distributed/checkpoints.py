"""Fleet's numbered checkpoints. A folder gets its number only when it is whole."""

import dataclasses
import json
import pathlib
import shutil
from typing import Any

from refluid.errors import FileError
from refluid.io.variables import load_persistables, save_persistables
from refluid.ir import Program

_PREFIX, _VALUES, _STATUS = (
    "__paddle_fleet_checkpoint__",
    "_paddle_fleet_param__",
    "fleet_train_status",
)


@dataclasses.dataclass(init=False)
class TrainStatus:
    """The last epoch that was finished."""

    _epoch_no: int

    def __init__(self, epoch_no: int = -1) -> None:
        self._epoch_no = epoch_no

    def next(self) -> int:
        return self._epoch_no + 1


def _numbers(root: str) -> list[int]:
    suffixes = (folder.suffix[1:] for folder in pathlib.Path(root).glob(f"{_PREFIX}.*"))
    return sorted(int(suffix) for suffix in suffixes if suffix.isdigit())


def _folder(root: str, number: int | str) -> pathlib.Path:
    return pathlib.Path(root, f"{_PREFIX}.{number}")


def save(executor: Any, root: str, status: TrainStatus, program: Program | None) -> None:
    staged = _folder(root, "tmp")
    save_persistables(executor, staged, program, _VALUES)
    (staged / _STATUS).write_text(json.dumps({"epoch_no": status._epoch_no}), encoding="utf-8")
    staged.rename(_folder(root, max(_numbers(root), default=-1) + 1))


def load(executor: Any, root: str, program: Program | None, ignore_empty: bool) -> TrainStatus:
    if not (numbers := _numbers(root)):
        if ignore_empty:
            return TrainStatus()
        raise FileError(
            f"there is no checkpoint in `{root}`", fix="pass ignore_empty=True to start anew"
        )
    folder = _folder(root, numbers[-1])
    load_persistables(executor, folder, program, _VALUES)
    return TrainStatus(json.loads((folder / _STATUS).read_bytes())["epoch_no"])


def keep_latest(root: str, count: int) -> None:
    for number in _numbers(root)[: -max(count, 1)]:
        shutil.rmtree(_folder(root, number))
