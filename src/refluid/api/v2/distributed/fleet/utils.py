"""`paddle.distributed.fleet.utils`."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch.utils.checkpoint import checkpoint, set_checkpoint_early_stop

from refluid.ir import in_dygraph_mode

__all__ = ["LocalFS", "recompute"]


def recompute(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """function(*args), whose inner results are computed again in `backward` instead of being kept.

    It draws the same random numbers both times, unless `preserve_rng_state` is False. In a Program
    it is a plain call: there, RecomputeOptimizer does this.
    """
    preserve = kwargs.pop("preserve_rng_state", True)
    kwargs.pop("use_reentrant", None)  # Chooses between two of Paddle's ways to the same result.
    if not in_dygraph_mode():
        return function(*args, **kwargs)
    with set_checkpoint_early_stop(False):  # It stops by an exception, from inside an operator.
        return checkpoint(
            lambda: function(*args, **kwargs), use_reentrant=False, preserve_rng_state=preserve
        )


class LocalFS:
    """This machine's files, behind the methods of Paddle's client for HDFS."""

    is_dir = staticmethod(os.path.isdir)
    is_exist = staticmethod(os.path.exists)
    is_file = staticmethod(os.path.isfile)

    def need_upload_download(self) -> bool:
        """False: the files are here already."""
        return False

    def ls_dir(self, fs_path: str) -> tuple[list[str], list[str]]:
        """The names of the folders and of the files in a folder, or none if it is missing."""
        _, folders, files = next(os.walk(fs_path), ("", [], []))
        return folders, files

    def list_dirs(self, fs_path: str) -> list[str]:
        """The names of the folders in a folder."""
        return self.ls_dir(fs_path)[0]

    def mkdirs(self, fs_path: str) -> None:
        """Make a folder and those above it, unless they are there."""
        os.makedirs(fs_path, exist_ok=True)

    def touch(self, fs_path: str, exist_ok: bool = True) -> None:
        """Make an empty file, unless there is one."""
        if not (exist_ok and os.path.exists(fs_path)):
            Path(fs_path).touch(exist_ok=False)

    def delete(self, fs_path: str) -> None:
        """Remove a file, a link or a whole folder, if it is there."""
        if os.path.isdir(fs_path) and not os.path.islink(fs_path):
            shutil.rmtree(fs_path)
        else:
            Path(fs_path).unlink(missing_ok=True)

    def rename(self, fs_src_path: str, fs_dst_path: str) -> None:
        """Give a file or a folder another path."""
        os.rename(fs_src_path, fs_dst_path)

    def mv(
        self, src_path: str, dst_path: str, overwrite: bool = False, test_exists: bool = False
    ) -> None:
        """`rename`, which replaces what is at `dst_path` only if it may `overwrite`."""
        source = Path(src_path).resolve(strict=True)
        if os.path.exists(dst_path):
            if not overwrite or source.is_relative_to(Path(dst_path).resolve()):
                raise FileExistsError(f"{dst_path} is there already")
            self.delete(dst_path)
        self.rename(src_path, dst_path)
