"""Names that old scripts use and that their libraries have since removed.

Each is put back when its library is imported, and only if the library lacks it.
"""

import collections.abc
import functools
import importlib.abc
import importlib.util
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from refluid.launch import old_distutils

_ArgSpec = collections.namedtuple("_ArgSpec", "args varargs keywords defaults")
_ABSTRACT = "Callable Container Hashable Iterable Iterator Mapping MutableMapping MutableSequence"


def _renamed(module: Any, pairs: str) -> dict[str, Any]:
    return {old: getattr(module, new) for old, new in (pair.split("=") for pair in pairs.split())}


def _numpy(np: Any) -> dict[str, Any]:
    from_text = np.fromstring

    def fromstring(string: Any, dtype: Any = float, count: int = -1, sep: str = "") -> Any:
        if sep:
            return from_text(string, dtype, count, sep=sep)
        data = string.encode() if isinstance(string, str) else string
        return np.frombuffer(data, dtype, count).copy()

    np.fromstring = fromstring  # The name remains, but it no longer reads bytes.
    return {
        **{kind.__name__: kind for kind in (bool, complex, float, int, object, str)},
        **_renamed(
            np,
            "float_=float64 complex_=complex128 unicode_=str_ string_=bytes_ bool8=bool_ int0=intp "
            "NaN=nan NAN=nan Inf=inf Infinity=inf infty=inf PINF=inf product=prod "
            "cumproduct=cumprod alltrue=all sometrue=any round_=round row_stack=vstack mat=asmatrix",
        ),
        "long": int,
        "unicode": str,
        "math": math,
        "NINF": -math.inf,
        "asscalar": lambda array: array.item(),
        "asfarray": lambda array, dtype=float: np.asarray(array, dtype),
        "in1d": lambda values, *args, **kwargs: np.isin(np.ravel(values), *args, **kwargs),
        "trapz": lambda *args, **kwargs: np.trapezoid(*args, **kwargs),
    }


def _yaml(yaml: Any) -> dict[str, Any]:
    load = yaml.load
    # Without a Loader, PyYAML 5 used this one, which builds no arbitrary objects.
    yaml.load = functools.wraps(load)(lambda stream, Loader=yaml.FullLoader: load(stream, Loader))
    return {}


def _text_size(draw: Any, text: str, font: Any = None, **options: Any) -> tuple[int, int]:
    _, _, right, bottom = draw.textbbox((0, 0), text, font, **options)
    return right, bottom


# For each module, a function of it that gives the old names. `A.b` is an attribute of its class A.
ALIASES: Mapping[str, Callable[[Any], Mapping[str, Any]]] = {
    "numpy": _numpy,
    "yaml": _yaml,
    "PIL.Image": lambda image: _renamed(image, "ANTIALIAS=LANCZOS LINEAR=BILINEAR CUBIC=BICUBIC"),
    "PIL.ImageDraw": lambda _: {"ImageDraw.textsize": _text_size},
    "PIL.ImageFont": lambda _: {
        f"{kind}.getsize": lambda font, text: font.getbbox(text)[2:]
        for kind in ("FreeTypeFont", "ImageFont")
    },
    "collections": lambda _: {
        name: getattr(collections.abc, name)
        for name in (*_ABSTRACT.split(), "MutableSet", "Sequence", "Set", "Sized")
    },
    "inspect": lambda inspect: {"getargspec": lambda f: _ArgSpec(*inspect.getfullargspec(f)[:4])},
    "time": lambda time: _renamed(time, "clock=perf_counter"),
    "base64": lambda base64: _renamed(base64, "encodestring=encodebytes decodestring=decodebytes"),
    "fractions": lambda _: {"gcd": math.gcd},
    "threading": lambda threading: {"Thread.isAlive": threading.Thread.is_alive},
    "configparser": lambda parser: _renamed(parser, "SafeConfigParser=ConfigParser"),
}


def _restore(module: ModuleType) -> None:
    for path, value in ALIASES[module.__name__](module).items():
        *classes, name = path.split(".")
        owner = functools.reduce(getattr, classes, module)
        if name not in vars(owner):
            setattr(owner, name, value)


class _ThenRestore:
    """Stands in for a library's own loader, until the library has loaded."""

    def __init__(self, spec: ModuleSpec) -> None:
        self.spec = spec
        self.loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self.spec.loader = self.loader
        self.loader.exec_module(module)
        _restore(module)


class _Watcher(importlib.abc.MetaPathFinder):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname not in ALIASES:
            return None
        for finder in sys.meta_path:
            if finder is not self and (spec := finder.find_spec(fullname, path, target)):
                if spec.origin is not None:
                    spec.loader = _ThenRestore(spec)  # type: ignore[assignment]
                return spec
        return None


def restore_aliases() -> None:
    if any(isinstance(finder, _Watcher) for finder in sys.meta_path):
        return
    sys.meta_path.insert(0, _Watcher())
    sys.meta_path.append(old_distutils.Finder())
    for name in ALIASES.keys() & sys.modules.keys():
        _restore(sys.modules[name])
