"""Giving a layer the values of a state dict: all of it is checked before anything changes."""

import collections
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from refluid.eager.tensor import Tensor
from refluid.errors import ArgumentError, FileError, ShapeError, listing, warn
from refluid.ir import FLOATS, current_dialect
from refluid.values import global_scope


def _set(variable: Any, value: Any) -> None:
    if isinstance(variable, Tensor):
        variable.set_value(value)
    else:
        array = np.asarray(value, variable.dtype.label)
        global_scope().var(variable.name).get_tensor().set(array)


def _misfit(key: str, variable: Any, value: Any) -> str | None:
    if list(value.shape) != list(variable.shape):
        return f"`{key}` is {list(variable.shape)} here, but {list(value.shape)} in the state dict"
    fractions = (
        value.dtype in FLOATS if isinstance(value, Tensor) else value.dtype.kind not in "biu"
    )
    if fractions and variable.dtype not in FLOATS:
        return f"`{key}` is {variable.dtype.label} here, but holds fractions in the state dict"
    return None


def _renumbered(own: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A buffer kept under its tensor's automatic name has another number in each process."""

    def by_owner(keys: Mapping[str, Any]) -> dict[str, list[str]]:
        found = collections.defaultdict(list)
        for key in keys:
            if match := re.fullmatch(r"(.*\.|)(generated_tensor|eager_tmp)_\d+", str(key)):
                found[match[1]].append(key)
        return found

    theirs = by_owner(given)
    return {
        key: given[other]
        for owner, keys in by_owner(own).items()
        if len(keys) == len(theirs[owner])
        for key, other in zip(keys, theirs[owner], strict=True)
    }


def assign(own: Mapping[str, Any], given: Mapping[str, Any], structured: bool) -> None:
    if not isinstance(given, Mapping):
        raise ArgumentError(
            f"a state dict is a dict, but this is a {type(given).__name__}",
            fix="load_dygraph gives a pair: pass its first item" * isinstance(given, tuple),
        )
    given = {**given, **_renumbered(own, given)}
    found, missing, misfits = [], [], []
    for path, variable in own.items():
        # Fluid 1.6 keyed its files by the parameters' own names.
        key = (
            path if structured and (path in given or variable.name not in given) else variable.name
        )
        if key not in given:
            missing.append(key)
            continue
        value = given[key] if isinstance(given[key], Tensor) else np.atleast_1d(given[key])
        if misfit := _misfit(key, variable, value):
            misfits.append(misfit)
        else:
            found.append((variable, value))
    if misfits and not current_dialect().skips_misfit_weights:
        raise ShapeError(
            "the state dict does not fit this layer, so nothing was changed",
            details=misfits,
            fix="build the layer as it was saved, or take those keys out of the dict",
        )
    if missing and not found and not current_dialect().skips_misfit_weights:
        raise FileError(
            f"the state dict has none of this layer's keys, such as {listing(missing, 3)}",
            details=[f"it has {listing(given, 3)}"] if given else (),
            fix="load the file that was saved from this layer, or rename the keys",
        )
    for variable, value in found:
        _set(variable, value)
    skipped = [f"the state dict lacks {listing(missing)}"] * bool(missing) + misfits[:6]
    if skipped:
        warn(f"{len(missing) + len(misfits)} values were not loaded: " + "; ".join(skipped))
