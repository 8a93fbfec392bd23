"""All that we use of Numba beyond its documented interface. A test holds each name."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.core import caching, compiler, serialize

from refluid.kernels.compiler import cache


class _DiskCache(caching.NullCache):  # type: ignore[misc]
    """What a dispatcher asks before it compiles, and tells afterwards."""

    def __init__(self, name: str) -> None:
        self.name = name

    def _entry(self, signature: Any, codegen: Any) -> Path:
        return cache.entry(self.name, str(signature), str(codegen.magic_tuple()))

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        data = cache.read(self._entry(signature, context.codegen()))
        return data and compiler.CompileResult._rebuild(context, *pickle.loads(data))

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:  # Addresses that hold in this process only.
            cache.write(self._entry(signature, result.codegen), serialize.dumps(result._reduce()))


def cached_on_disk(dispatcher: Any) -> Callable[..., Any]:
    """The same dispatcher, with our cache in place of Numba's."""
    function = dispatcher.py_func
    module = function.__module__.removeprefix("refluid.kernels.")
    dispatcher._cache = _DiskCache(f"{module}.{function.__qualname__}")
    kernel: Callable[..., Any] = dispatcher
    return kernel
