"""`paddle.utils`."""

from refluid.api.common import unique_name
from refluid.api.common.install_check import run_check
from refluid.api.common.version import require_version
from refluid.api.v2.utils.deprecation import deprecated
from refluid.api.v2.utils.lazy_import import try_import
from refluid.api.v2.utils.plot import Ploter
from refluid.api.v2.utils.profiler import Profiler, ProfilerOptions, get_profiler
from refluid.build.structures import flatten, map_structure, pack_sequence_as

__all__ = [
    "Ploter",
    "Profiler",
    "ProfilerOptions",
    "deprecated",
    "get_profiler",
    "require_version",
    "run_check",
    "try_import",
    "unique_name",
]
