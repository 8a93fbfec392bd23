"""`paddle.utils`."""

from refluid.api.common import unique_name
from refluid.api.common.install_check import run_check
from refluid.api.common.version import require_version
from refluid.api.v2.utils.lazy_import import try_import
from refluid.api.v2.utils.plot import Ploter

__all__ = ["Ploter", "require_version", "run_check", "try_import", "unique_name"]
