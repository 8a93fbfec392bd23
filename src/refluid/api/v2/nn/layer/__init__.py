"""`paddle.nn.layer`: every layer, and the private names that libraries subclass or call."""

from refluid.api.v2.nn import *
from refluid.api.v2.nn.attention import _convert_attention_mask
from refluid.api.v2.nn.convolution import _ConvNd
from refluid.api.v2.nn.normalization import _BatchNormBase, _InstanceNormBase
from refluid.api.v2.nn.recurrent import RNNBase
from refluid.api.v2.nn.transformer import _convert_param_attr_to_list
