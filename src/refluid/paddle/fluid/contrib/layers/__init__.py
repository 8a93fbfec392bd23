"""`paddle.fluid.contrib.layers`."""

from refluid.paddle._lazy import on_demand

__getattr__ = on_demand(
    __name__,
    {
        "refluid.api.fluid.layers.detection.nms": "multiclass_nms2",
        "refluid.build.tensor.shaping": "partial_concat partial_sum",
        "refluid.build.control.basic_rnn": "basic_gru basic_lstm",
        "refluid.api.fluid.dygraph.nn.units": "BasicGRUUnit BasicLSTMUnit",
        "refluid.build.tensor.indexing": "index_sample",
        "refluid.build.tensor.random": "shuffle_batch",
        "refluid.build.tensor.trees": "tdm_child tdm_sampler",
    },
)
