"""`paddle.version`: the release of Paddle that refluid stands in for."""

from refluid.settings import is_api_2

full_version = "2.2.2" if is_api_2() else "1.8.5"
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
