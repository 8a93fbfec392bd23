"""Named arrays in formats that are not Paddle's: `.npz` and safetensors."""

import io
import math
import zipfile
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray

from refluid.errors import FileError
from refluid.formats import limits
from refluid.formats.limits import Damage, at_most

npy: Any = np.lib.format  # It has no type annotations before NumPy 2.4.


def _read_npy(data: bytes) -> NDArray[Any]:
    file = io.BytesIO(data)
    is_first = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise Damage("it holds pickled Python objects, which refluid does not load")
    if math.prod(shape) * dtype.itemsize > len(data):
        raise Damage(f"an array of shape {list(shape)} has {len(data)} bytes")
    file.seek(0)
    array: NDArray[Any] = npy.read_array(file)
    return array.astype(array.dtype.newbyteorder("="), order="C", copy=False)


def read_npy(file: BinaryIO, what: str) -> NDArray[Any]:
    data = file.read()
    if not data.startswith(npy.MAGIC_PREFIX):
        raise FileError(f"{what} is not an .npy file", fix="save the array with numpy.save")
    try:
        return _read_npy(data)
    except Damage as damage:
        raise damage.of(what) from None
    except Exception:  # NumPy's header parser raises many types.
        raise Damage("the array is cut short or garbled").of(what) from None


def read_npz(file: BinaryIO, what: str) -> dict[str, NDArray[Any]]:
    allowed = limits.unpacked_bytes(file.seek(0, io.SEEK_END))
    try:
        with zipfile.ZipFile(file) as archive:
            entries = [entry for entry in archive.infolist() if entry.filename.endswith(".npy")]
            at_most(len(entries), limits.TENSORS, "arrays")
            at_most(sum(entry.file_size for entry in entries), allowed, "unpacked bytes")
            return {entry.filename[:-4]: _read_npy(archive.read(entry)) for entry in entries}
    except Damage as damage:
        raise damage.of(what) from None
    except Exception:  # Zip, zlib and NumPy's header parser each raise types of their own.
        raise Damage("the archive is cut short or garbled").of(what) from None


def write_npz(arrays: Mapping[str, NDArray[Any]], file: BinaryIO) -> None:
    # Not numpy.savez, which takes a variable named `file` for its own argument.
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(name + ".npy", "w", force_zip64=True) as entry:
                npy.write_array(entry, array, allow_pickle=False)


def read_safetensors(file: BinaryIO, what: str) -> dict[str, NDArray[Any]]:
    """Through torch, since NumPy has no bfloat16."""
    try:
        return {
            name: (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()
            for name, tensor in sorted(safetensors.torch.load(file.read()).items())
        }
    except (safetensors.SafetensorError, KeyError, RuntimeError, TypeError, ValueError):
        raise Damage("it is cut short, or has a type that Fluid lacks").of(what) from None


def write_safetensors(arrays: Mapping[str, NDArray[Any]], file: BinaryIO) -> None:
    if unfit := [name for name, array in arrays.items() if array.dtype == np.complex128]:
        raise FileError(f"safetensors cannot hold `{unfit[0]}`, which is complex128")
    tensors = {name: torch.tensor(array).contiguous() for name, array in arrays.items()}
    typed = {
        n: t.view(torch.bfloat16) if t.dtype == torch.uint16 else t for n, t in tensors.items()
    }
    file.write(safetensors.torch.save(typed))
