"""How a tensor's values are shown."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

__all__ = ["set_printoptions"]

_options: dict[str, Any] = {}


def set_printoptions(
    precision: int | None = None,
    threshold: int | None = None,
    edgeitems: int | None = None,
    sci_mode: bool | None = None,
    linewidth: int | None = None,
) -> None:
    """As NumPy's function of this name, but for tensors. None leaves an option as it is."""
    given = {
        "precision": precision,
        "threshold": threshold,
        "edgeitems": edgeitems,
        "sci_mode": sci_mode,
        "max_line_width": linewidth,
    }
    _options.update({name: value for name, value in given.items() if value is not None})


def shown(values: NDArray[Any], indent: int) -> str:
    """The values as text, with every line but the first indented."""
    options = dict(_options)
    scientific = options.pop("sci_mode", None)
    if scientific:
        options["formatter"] = {"float_kind": f"{{:.{options.get('precision', 8)}e}}".format}
    return np.array2string(
        values, separator=", ", prefix=" " * indent, suppress_small=scientific is False, **options
    )
