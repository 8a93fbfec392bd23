"""Child processes get refluid too, from a `sitecustomize` module on their PYTHONPATH."""

import os
import sys

_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_children")


def _with_first(folder: str, variable: str) -> str:
    others = [entry for entry in os.environ.get(variable, "").split(os.pathsep) if entry]
    return os.pathsep.join(dict.fromkeys([folder, *others]))


def pass_on_to_children(old_aliases: bool) -> None:
    os.environ["PYTHONPATH"] = _with_first(_FOLDER, "PYTHONPATH")
    os.environ["REFLUID_PREFIX"] = sys.prefix
    if old_aliases:
        os.environ["REFLUID_ALIASES"] = "1"


def path_with_this_python() -> str:
    """A PATH on which `python` is this one, even if its environment was never activated."""
    return _with_first(os.path.dirname(sys.executable), "PATH")
