"""`paddle.version`: the release of Paddle that refluid stands in for."""

import re

import torch

from refluid.errors import ArgumentError, UnsupportedError
from refluid.ir import current_dialect

full_version = current_dialect().version
major, minor, patch = full_version.split(".")
rc = "0"
istaged = True
commit = "refluid"
with_mkl = "ON"


def show() -> None:
    for name in ("full_version", "major", "minor", "patch", "rc"):
        print(f"{name}: {globals()[name]}")


def mkl() -> str:
    return with_mkl


def _release(version: str) -> list[int]:
    if not isinstance(version, str) or not re.fullmatch(r"\d+(\.\d+){0,3}", version):
        raise ArgumentError(f"a version is a string such as '1.6.0', but this is {version!r}")
    return [*map(int, version.split(".")), 0, 0, 0][:4]


def require_version(min_version: str, max_version: str | None = None) -> None:
    """Raise unless refluid runs what was written for some Paddle release in this range."""
    highest = _release(max_version) if max_version is not None else None
    if _release(min_version) >= _release("2.6") or (highest and highest < _release("1.0")):
        raise UnsupportedError(
            f"this script asks for Paddle {min_version} to {max_version or 'the newest'}, and "
            f"refluid stands in for {full_version}",
            fix="remove the call to require_version, and see what `refluid check` says",
        )


def cuda() -> str:
    """The version of CUDA that PyTorch is built for, or "False"."""
    return torch.version.cuda or "False"


def cudnn() -> str:
    """The version of cuDNN, as its one number, or "False"."""
    return str(torch.backends.cudnn.version() or False)
