"""`paddle.fluid.layers`."""

from refluid.paddle._lazy import on_demand

__getattr__ = on_demand(
    __name__,
    {
        "refluid.api.fluid.layers": "*",
        "refluid.io.operators": "load",
        "refluid.api.fluid.training.schedules": "*",
        "refluid.data.reader_layers": "create_py_reader_by_data double_buffer py_reader read_file",
        "refluid.paddle.fluid": "core",
    },
)
