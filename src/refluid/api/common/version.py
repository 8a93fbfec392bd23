"""`paddle.version`: the release of Paddle that refluid stands in for."""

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
