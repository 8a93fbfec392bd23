"""One record for each operator type: schema, shape rule and kernel. Importing this registers all."""

import importlib
import pkgutil

from refluid.kernels.forks import prepare_for_forks

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)

prepare_for_forks()
