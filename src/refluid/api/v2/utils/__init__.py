"""`paddle.utils`."""

from refluid.api.fluid import require_version, unique_name
from refluid.api.fluid.install_check import run_check
from refluid.api.v2.utils.lazy_import import try_import
from refluid.api.v2.utils.plot import Ploter

__all__ = ["Ploter", "require_version", "run_check", "try_import", "unique_name"]
