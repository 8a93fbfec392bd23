"""`paddle.fluid.contrib.layers`."""

from refluid.paddle._lazy import on_demand

__getattr__ = on_demand(
    __name__,
    {
        "refluid.layers.detection.nms": "multiclass_nms2",
        "refluid.layers.tensor.shaping": "partial_concat partial_sum",
        "refluid.layers.control.basic_rnn": "basic_gru basic_lstm",
        "refluid.imperative.fluid_layers.units": "BasicGRUUnit BasicLSTMUnit",
        "refluid.layers.tensor.indexing": "index_sample",
        "refluid.layers.tensor.random": "shuffle_batch",
        "refluid.layers.tensor.trees": "tdm_child tdm_sampler",
    },
)
