"""`paddle.utils`."""

from refluid.paddle._lazy import on_demand

__getattr__ = on_demand(
    __name__,
    {
        "lazy_import": "try_import",
        "plot": "Ploter",
        "refluid.paddle.fluid": "require_version unique_name",
        "refluid.paddle.fluid.install_check": "run_check",
    },
)
