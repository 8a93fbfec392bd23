"""`paddle.fluid.input`."""

from refluid.layers.nn.embeddings import embedding_v2 as embedding
from refluid.layers.tensor.indexing import one_hot_v2 as one_hot
from refluid.layers.tensor.inputs import checked_data as data

__all__ = ["data", "embedding", "one_hot"]
