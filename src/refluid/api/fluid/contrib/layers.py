"""`paddle.fluid.contrib.layers`."""

from refluid.api.common import checked as _checked
from refluid.api.fluid.dygraph.nn.units import BasicGRUUnit, BasicLSTMUnit
from refluid.api.fluid.layers.detection.nms import multiclass_nms2
from refluid.api.fluid.layers.loss.clicks import ctr_metric_bundle
from refluid.api.fluid.layers.recurrent.basic import basic_gru, basic_lstm
from refluid.api.fluid.layers.trees import tdm_child, tdm_sampler
from refluid.build.tensor.indexing import index_sample
from refluid.build.tensor.random import shuffle_batch
from refluid.build.tensor.shaping import partial_concat, partial_sum

__all__ = [
    "BasicGRUUnit",
    "BasicLSTMUnit",
    "basic_gru",
    "basic_lstm",
    "ctr_metric_bundle",
    "index_sample",
    "multiclass_nms2",
    "partial_concat",
    "partial_sum",
    "shuffle_batch",
    "tdm_child",
    "tdm_sampler",
]

_checked.check_operands(globals())
