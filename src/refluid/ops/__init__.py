"""One record for each operator type: schema, shape rule and kernel. Importing this registers all."""

import importlib
import pkgutil

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)

vars(importlib.import_module("refluid.kernels.gates"))["plain_kernels"] = importlib.import_module(
    "refluid.ops.context"
).plain_kernels
