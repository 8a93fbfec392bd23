"""One record for each operator type: schema, shape rule and kernel. Importing this registers all."""

import importlib
import pkgutil

# A private module holds compiled loops, and is imported by its first user: Numba is slow to load.
for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    if "._" not in _module.name:
        importlib.import_module(_module.name)
