"""`paddle.fluid.input`."""

from refluid.api.common import checked as _checked
from refluid.api.fluid.layers.inputs import checked_data as data
from refluid.api.fluid.layers.nn.embeddings import embedding_v2 as embedding
from refluid.build.tensor.indexing import one_hot_v2 as one_hot

__all__ = ["data", "embedding", "one_hot"]

_checked.check_operands(globals())
