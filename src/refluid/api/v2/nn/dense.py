"""Layers around one weight."""

from refluid.api.v2.nn import functional as F
from refluid.api.v2.nn.functional.dense import padding_row
from refluid.build.initializers import Constant
from refluid.build.parameters import AttrLike
from refluid.eager.layer import Layer
from refluid.errors import ArgumentError
from refluid.ir import Variable, in_dygraph_mode

__all__ = ["Bilinear", "Embedding", "HSigmoidLoss", "Linear", "PReLU"]


class Linear(Layer):
    """input @ weight + bias, from [..., in_features] to [..., out_features].

    Args:
        in_features, out_features: the shape of `weight`, which starts as Xavier's.
        weight_attr: a ParamAttr, a name or an initializer for the weight.
        bias_attr: the same for the bias. False leaves it out.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._weight_attr, self._bias_attr, self.name = weight_attr, bias_attr, name
        self.weight = self.create_parameter([in_features, out_features], weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)

    def forward(self, input: Variable) -> Variable:
        return F.linear(input, self.weight, self.bias, self.name)

    def extra_repr(self) -> str:
        return "in_features={}, out_features={}".format(*self.weight.shape)


class Bilinear(Layer):
    """y[n, i] = x1[n] @ weight[i] @ x2[n] + bias[i].

    Args:
        in1_features, in2_features, out_features: the widths of x1, of x2 and of y.
        weight_attr: a ParamAttr, a name or an initializer for the weight.
        bias_attr: the same for the bias. False leaves it out.
    """

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._name = name
        self._weight_attr, self._bias_attr = weight_attr, bias_attr
        self._in1_features, self._in2_features = in1_features, in2_features
        self._out_features = out_features
        self.weight = self.create_parameter([out_features, in1_features, in2_features], weight_attr)
        self.bias = self.create_parameter([1, out_features], bias_attr, is_bias=True)

    def forward(self, x1: Variable, x2: Variable) -> Variable:
        return F.bilinear(x1, x2, self.weight, self.bias, self._name)


class Embedding(Layer):
    """A row of a table for each id, from [...] to [..., width].

    Args:
        num_embeddings, embedding_dim: the table's rows and width.
        padding_idx: the id whose row is zeros, and is not trained.
        sparse: the gradient holds only the rows that were used.
        weight_attr: a ParamAttr, a name or an initializer for the weight.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        sparse: bool = False,
        weight_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        if min(num_embeddings, embedding_dim) < 1:
            raise ArgumentError(f"an Embedding cannot be {num_embeddings} x {embedding_dim}")
        self._num_embeddings, self._embedding_dim = num_embeddings, embedding_dim
        self._padding_idx, self._sparse, self._name = padding_idx, sparse, name
        self._size, self._weight_attr = [num_embeddings, embedding_dim], weight_attr
        row = padding_row(padding_idx, num_embeddings)
        self.weight = self.create_parameter([num_embeddings, embedding_dim], weight_attr)
        if row is not None and in_dygraph_mode():
            self.weight._data.data[row] = 0

    def forward(self, x: Variable) -> Variable:
        return F.embedding(x, self.weight, self._padding_idx, self._sparse, self._name)

    def extra_repr(self) -> str:
        return f"{self._num_embeddings}, {self._embedding_dim}"


class PReLU(Layer):
    """x where it is positive, and a learned slope times x elsewhere.

    Args:
        num_parameters: 1, or the number of channels for a slope of each.
        init: the first slope.
        weight_attr: a ParamAttr, a name or an initializer for the weight.
        data_format: whether the channels come first, as in "NCHW", or last, as in "NHWC".
    """

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        weight_attr: AttrLike = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._data_format, self._name = data_format, name
        self._num_parameters, self._init, self._weight_attr = num_parameters, init, weight_attr
        self._weight = self.create_parameter(
            [num_parameters], weight_attr, default_initializer=Constant(init)
        )

    def forward(self, x: Variable) -> Variable:
        return F.prelu(x, self._weight, self._data_format, self._name)


class HSigmoidLoss(Layer):
    """Hierarchical sigmoid over a complete binary tree or, if `is_custom`, over given paths."""

    def __init__(
        self,
        feature_size: int,
        num_classes: int,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        is_custom: bool = False,
        is_sparse: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._num_classes, self._is_sparse, self._name = num_classes, is_sparse, name
        self._feature_size, self._is_custom = feature_size, is_custom
        self._weight_attr, self._bias_attr = weight_attr, bias_attr
        nodes = num_classes - (not is_custom)
        self.weight = self.create_parameter([nodes, feature_size], weight_attr)
        self.bias = self.create_parameter([nodes, 1], bias_attr, is_bias=True)

    def forward(
        self,
        input: Variable,
        label: Variable,
        path_table: Variable | None = None,
        path_code: Variable | None = None,
    ) -> Variable:
        tree = self._num_classes, self.weight, self.bias, path_table, path_code
        return F.hsigmoid_loss(input, label, *tree, self._is_sparse, self._name)
