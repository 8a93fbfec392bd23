"""Checkpoints: `save_dygraph`, `load_dygraph`, `paddle.save` and `paddle.load`."""

import io
import os
import pickle
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from refluid.eager.creation import to_tensor
from refluid.eager.layer import Layer
from refluid.eager.tensor import Tensor
from refluid.errors import ArgumentError, FileError, warn
from refluid.formats.content import Format, identify, not_found, settle
from refluid.formats.graph import PADDLE_2_VERSION, serialize_program
from refluid.formats.pickles import write_pickle
from refluid.formats.saving import save_file
from refluid.formats.state_dicts import (
    NAME_TABLE,
    is_named_array,
    parse_object,
    read_object,
    split_state,
    write_state_dict,
)
from refluid.io.checkpoints import load_program_state
from refluid.io.inference import as_prefix
from refluid.io.models import graph_files, read_model, read_program
from refluid.io.state import PathLike, as_path
from refluid.ir import Parameter, Program, Variable, in_dygraph_mode
from refluid.values import LoDTensor, global_scope

INFO = ".pdiparams.info"  # Beside a traced model: each parameter's key in the layer's state dict.
_PLAIN = (str, bytes, int, float, complex, type(None), np.ndarray, np.generic)


def _mapped(value: Any, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, Mapping):
        return {key: _mapped(item, convert) for key, item in value.items()}
    if isinstance(value, list | tuple) and not is_named_array(value):
        return (list if isinstance(value, list) else tuple)(_mapped(v, convert) for v in value)
    return convert(value)


def _array(value: Any) -> Any:
    """A tensor's values, or what is plain already."""
    if isinstance(value, Layer):
        raise ArgumentError("a Layer cannot be saved as it is", fix="save its state_dict()")
    if isinstance(value, Variable) and not isinstance(value, Tensor):
        value = global_scope().var(value.name).get_tensor()
    if isinstance(value, Tensor | LoDTensor):
        return np.asarray(value)
    if not isinstance(value, _PLAIN):
        warn(
            f"the checkpoint holds a {type(value).__name__}, so only pickle.load will read it: "
            "refluid loads nothing but arrays and plain data"
        )
    return value


def _pickled_state(state: Mapping[Any, Any]) -> tuple[dict[Any, Any], dict[str, str]]:
    names = {key: value.name for key, value in state.items() if isinstance(value, Variable)}
    return _mapped(state, _array), names


def _is_state_dict(value: Any) -> bool:
    """Tensors at the top, and none deeper down."""
    if not isinstance(value, Mapping):
        return False
    inner: list[Any] = []
    _mapped([item for item in value.values() if isinstance(item, Mapping)], inner.append)
    flat = all(isinstance(item, Mapping | Variable | LoDTensor) for item in value.values())
    return flat and not any(isinstance(item, Variable | LoDTensor) for item in inner)


def save(obj: Any, path: PathLike | io.BytesIO, protocol: int = 4, **configs: Any) -> None:
    """Write a state dict, a tensor, containers of them, or a Program: all of it, or nothing."""
    protocol = configs.get("pickle_protocol") or protocol
    if not 2 <= protocol <= 4:
        raise ArgumentError(f"`protocol` must be 2, 3 or 4, but it is {protocol}")
    if configs.get("use_binary_format"):
        raise ArgumentError("paddle.save writes only pickles", fix="leave out use_binary_format")
    if _is_state_dict(obj):
        state, names = _pickled_state(obj)
        obj = state | {NAME_TABLE: names}
    elif not isinstance(obj, Program):
        obj = _mapped(obj, lambda v: (v.name, _array(v)) if isinstance(v, Variable) else _array(v))

    def write(file: Any) -> None:
        if isinstance(obj, Program):
            file.write(serialize_program(obj, PADDLE_2_VERSION, complete=False))
            return
        try:
            write_pickle(obj, file, protocol)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise ArgumentError(
                f"cannot save what pickle cannot hold: {error}",
                fix="save only tensors, arrays, numbers, text and containers of them",
            ) from None

    if isinstance(path, io.IOBase):
        write(path)
    else:
        save_file(as_prefix(path), write)


def read_info(prefix: Path) -> dict[str, dict[str, Any]]:
    info = Path(f"{prefix}{INFO}")
    found = read_object(info) if info.is_file() else {}
    if not (isinstance(found, dict) and all(isinstance(entry, dict) for entry in found.values())):
        raise FileError(f"{info} does not describe a model's parameters", fix="delete it")
    return found


def _state_of_model(path: Path) -> dict[str, Any]:
    """The weights of an inference model, or a folder of variables, as a state dict."""
    if not graph_files(path):
        return load_program_state(path)
    info, weights = read_info(path), read_model(path).weights
    keys = {name: info.get(name, {}).get("structured_name", name) for name in weights}
    return {keys[name]: weights[name].array for name in weights} | {
        NAME_TABLE: {key: name for name, key in keys.items()}
    }


def _read(path: PathLike | io.BytesIO) -> Any:
    if isinstance(path, io.IOBase):
        return parse_object(path.read(), "the buffer")
    file = settle(as_path(path, "path"))
    if file.is_file():
        kind = identify(file)
        if kind == Format.GRAPH:
            return read_program(file)
        others = (Format.TENSORS, Format.NPZ, Format.SAFETENSORS)
        return load_program_state(file) if kind in others else read_object(file)
    if not (file.is_dir() or os.path.isfile(f"{file}.pdmodel")):
        raise not_found(file)
    return _state_of_model(file)


def _tensor(value: Any, name: str | None, as_array: bool) -> Any:
    name, value = value if is_named_array(value) else (name, value)
    if as_array or not isinstance(value, np.ndarray) or value.dtype.kind not in "biufc":
        return value
    tensor = to_tensor(value)
    tensor._name = name
    return tensor


def load(path: PathLike | io.BytesIO, **configs: Any) -> Any:
    """What `save` wrote, or an inference model's weights. Nothing in the file is ever run."""
    found = _read(path)
    as_array = bool(configs.get("return_numpy")) or not in_dygraph_mode()
    if isinstance(found, dict) and NAME_TABLE in found:
        state, names = split_state(found, str(path))
        state = {key: _tensor(value, names.get(key), as_array) for key, value in state.items()}
        return state | ({NAME_TABLE: names} if configs.get("keep_name_table") else {})
    leaves: list[Any] = []
    _mapped(found, leaves.append)
    # Where tensors are marked, a bare array was saved as an array.
    marked = any(map(is_named_array, leaves))
    return _mapped(found, lambda v: _tensor(v, None, as_array or (marked and type(v) is not tuple)))


def save_dygraph(state_dict: Mapping[str, Any], model_path: PathLike) -> None:
    """Write a layer's state dict to PATH.pdparams, or an optimizer's to PATH.pdopt."""
    if not isinstance(state_dict, Mapping):
        raise ArgumentError(
            f"save_dygraph needs a state dict, but it is given a {type(state_dict).__name__}",
            fix="pass model.state_dict()",
        )
    values = list(state_dict.values())
    of_layer = any(isinstance(value, Parameter) for value in values)
    suffix = ".pdparams" if of_layer else ".pdopt"
    write_state_dict(Path(f"{as_prefix(model_path)}{suffix}"), *_pickled_state(state_dict))


def load_dygraph(
    model_path: PathLike, keep_name_table: bool = False
) -> tuple[dict[Any, Any] | None, dict[Any, Any] | None]:
    """The arrays of PATH.pdparams and of PATH.pdopt; None for one that does not exist."""
    prefix = str(as_path(model_path, "model_path")).removesuffix(".pdparams").removesuffix(".pdopt")
    files = [settle(Path(prefix + suffix)) for suffix in (".pdparams", ".pdopt")]
    found = [_read(file) if file.is_file() else None for file in files]
    if found == [None, None]:
        if not (os.path.exists(prefix) or os.path.isfile(prefix + ".pdmodel")):
            raise not_found(files[0])
        found[0] = _read(prefix)
    states = []
    for file, content in zip(files, found, strict=True):
        state, names = (None, {}) if content is None else split_state(content, str(file))
        states.append(state and state | ({NAME_TABLE: names} if keep_name_table else {}))
    return states[0], states[1]
