"""`paddle.fluid.contrib.layers`."""

from refluid.paddle._lazy import on_demand

__getattr__ = on_demand(
    __name__,
    {
        "refluid.layers.control.basic_rnn": "*",
        "refluid.layers": "multiclass_nms2 partial_concat partial_sum shuffle_batch",
    },
)
