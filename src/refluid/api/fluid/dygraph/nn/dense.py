"""Products, tables, and other layers over rows of features."""

from collections.abc import Sequence
from typing import Any

from refluid.api.common.scoped import FluidLayer, scoped
from refluid.api.fluid import layers
from refluid.api.fluid.layers.sequence import vocabulary
from refluid.build.initializers import Constant
from refluid.build.parameters import AttrLike
from refluid.build.support import Activation, activate, program_seed
from refluid.errors import ArgumentError
from refluid.ir import DTypeLike, Variable, emit, emit_all, lookup
from refluid.ops.math import elementwise, products
from refluid.ops.nn import dropout, embedding, tree_convolution
from refluid.ops.recurrent import gru

__all__ = [
    "FC",
    "NCE",
    "BilinearTensorProduct",
    "Dropout",
    "Embedding",
    "GRUUnit",
    "Linear",
    "PRelu",
    "TreeConv",
]


def _choice(value: str, choices: Sequence[str], argument: str) -> int:
    if value not in choices:
        raise ArgumentError(
            f"`{argument}` cannot be {value!r}", fix=f"pass one of {', '.join(choices)}"
        )
    return choices.index(value)


class Linear(FluidLayer):
    """act(x @ weight + bias), from [..., input_dim] to [..., output_dim].

    Args:
        input_dim, output_dim: the shape of `weight`.
        param_attr: a ParamAttr, a name or an initializer for the weight.
        bias_attr: the same for the bias. False leaves it out.
        act: the name of an activation to apply, such as "relu".
        dtype: the element type.
    """

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        param_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        act: Activation = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__(dtype)
        self._act = act
        self.weight = self.create_parameter([input_dim, output_dim], param_attr)
        self.bias = self.create_parameter([output_dim], bias_attr, is_bias=True)

    def forward(self, input: Variable) -> Variable:
        y = emit(products.matmul, input, self.weight)
        if self.bias is not None:
            y = emit(elementwise.elementwise_add, y, self.bias, axis=input.ndim - 1)
        return activate(y, self._act)


class FC(FluidLayer):
    """Fluid 1.6's `fluid.layers.fc` as a layer. It makes its parameters in its first call."""

    def __init__(
        self,
        name_scope: str,
        size: int,
        num_flatten_dims: int = 1,
        param_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        act: Activation = None,
        is_test: bool = False,
        dtype: DTypeLike = "float32",
    ) -> None:
        self._scope = name_scope
        self._defer(layers.fc, size, num_flatten_dims, param_attr, bias_attr, act, dtype=dtype)


class BilinearTensorProduct(FluidLayer):
    """act(x @ weight[i] @ y + bias[i]) for each output i."""

    @scoped(layers.bilinear_tensor_product)
    def __init__(
        self,
        input1_dim: int,
        input2_dim: int,
        output_dim: int,
        name: str | None = None,
        act: Activation = None,
        param_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__(dtype)
        self._act = act
        self.weight = self.create_parameter([output_dim, input1_dim, input2_dim], param_attr)
        self.bias = self.create_parameter([1, output_dim], bias_attr, is_bias=True)

    def forward(self, x: Variable, y: Variable) -> Variable:
        product = emit(lookup("bilinear_tensor_product"), x, y, self.weight, self.bias)
        return activate(product, self._act)


class Embedding(FluidLayer):
    """A table's row for each id. Made with a name scope, it takes ids whose last size is 1.

    Args:
        size: the table's [rows, width].
        is_sparse: the gradient holds only the rows that were used.
        is_distributed: changes no result.
        padding_idx: the id whose row is zeros, and is not trained.
        param_attr: a ParamAttr, a name or an initializer for the weight.
        dtype: the element type.
    """

    @scoped()
    def __init__(
        self,
        size: Sequence[int],
        is_sparse: bool = False,
        is_distributed: bool = False,
        padding_idx: int | None = None,
        param_attr: AttrLike = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__(dtype)
        if padding_idx is not None and padding_idx < 0:
            padding_idx += size[0]
        self._size, self._is_sparse, self._padding_idx = size, is_sparse, padding_idx
        self.weight = self.create_parameter(size, param_attr)

    def forward(self, input: Variable) -> Variable:
        op = embedding.lookup_table_v2 if self._scope is None else embedding.lookup_table
        options: Any = {"is_sparse": self._is_sparse, "padding_idx": self._padding_idx}
        return emit(op, self.weight, input, **options)


class Dropout(FluidLayer):
    """Zeroes each element with probability `p` in training."""

    def __init__(
        self,
        p: float = 0.5,
        seed: int | None = None,
        dropout_implementation: str = "downgrade_in_infer",
        is_test: bool = False,
    ) -> None:
        super().__init__()
        if not 0 <= p <= 1:
            raise ArgumentError(f"Dropout needs `p` from 0 to 1, but it is {p}")
        self._dropout_prob, self._seed, self._is_test = p, seed, is_test
        self._dropout_implementation = dropout_implementation

    def forward(self, input: Variable) -> Variable:
        seed = program_seed(self._seed)
        return emit(
            dropout.dropout,
            input,
            dropout_prob=self._dropout_prob,
            is_test=self._testing(self._is_test),
            fix_seed=bool(seed) or self._seed is not None,
            seed=seed,
            dropout_implementation=self._dropout_implementation,
        )


class PRelu(FluidLayer):
    """A ReLU whose slope below zero is learned: one for "all", each "channel" or each "element"."""

    @scoped(layers.prelu, strings=1)
    def __init__(
        self,
        mode: str,
        channel: int | None = None,
        input_shape: Sequence[int] | None = None,
        param_attr: AttrLike = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__(dtype, "prelu")
        shapes = [1], channel and [1, channel, 1, 1], input_shape and [1, *input_shape[1:]]
        self._mode, shape = mode, shapes[_choice(mode, ("all", "channel", "element"), "mode")]
        if not shape:
            raise ArgumentError(
                f"PRelu cannot tell how many slopes the mode {mode!r} needs",
                fix="pass `channel`" if mode == "channel" else "pass `input_shape`",
            )
        self.weight = self.create_parameter(shape, param_attr, default_initializer=Constant(1.0))

    def forward(self, input: Variable) -> Variable:
        return emit(lookup("prelu"), input, self.weight, mode=self._mode)


class GRUUnit(FluidLayer):
    """One step of a GRU. Gives the new state, the old one after its reset gate, and the gates."""

    @scoped()
    def __init__(
        self,
        size: int,
        param_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        activation: str = "tanh",
        gate_activation: str = "sigmoid",
        origin_mode: bool = False,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__(dtype)
        if origin_mode:
            raise ArgumentError(
                "GRUUnit cannot take origin_mode=True, which Fluid ignored there",
                fix="drop it, which keeps Fluid's numbers; fluid.layers.gru_unit honours it",
            )
        names, units = ("identity", "sigmoid", "tanh", "relu"), size // 3
        self.activation = _choice(activation, names, "activation")
        self.gate_activation = _choice(gate_activation, names, "gate_activation")
        self.weight = self.create_parameter([units, 3 * units], param_attr)
        self.bias = self.create_parameter([1, 3 * units], bias_attr, is_bias=True)

    def forward(self, input: Variable, hidden: Variable) -> tuple[Variable, Variable, Variable]:
        chosen: Any = {"activation": self.activation, "gate_activation": self.gate_activation}
        gates, reset, state = emit_all(
            gru.gru_unit, input, hidden, self.weight, self.bias, **chosen
        )
        return state, reset, gates


class NCE(FluidLayer):
    """Noise-contrastive loss. As on Fluid, it has a bias only if given a `bias_attr`."""

    @scoped(layers.nce)
    def __init__(
        self,
        num_total_classes: int,
        dim: int,
        sample_weight: Variable | None = None,
        param_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        num_neg_samples: int | None = None,
        sampler: str = "uniform",
        custom_dist: Sequence[float] | None = None,
        seed: int = 0,
        is_sparse: bool = False,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__(dtype)
        classes = int(num_total_classes)
        self._sample_weight, self._tables = sample_weight, []
        self._attrs: dict[str, Any] = {
            "num_total_classes": classes,
            "num_neg_samples": 10 if num_neg_samples is None else int(num_neg_samples),
            "sampler": _choice(sampler, vocabulary._SAMPLERS, "sampler"),
            "seed": seed,
            "is_sparse": is_sparse,
        }
        if sampler == "custom_dist":
            self._tables = vocabulary._distribution(self.full_name(), custom_dist, classes)
        self.weight = self.create_parameter([classes, dim], param_attr)
        self.bias = self.create_parameter([classes, 1], bias_attr or False, is_bias=True)

    def forward(
        self, input: Variable, label: Variable, sample_weight: Variable | None = None
    ) -> Variable:
        weights = self._sample_weight if sample_weight is None else sample_weight
        given = input, self.weight, label, self.bias, weights, *self._tables
        drawn: int = self._attrs["num_neg_samples"]
        return emit(lookup("nce"), *given, **self._attrs) / (drawn + 1)


class TreeConv(FluidLayer):
    """`fluid.contrib.layers.tree_conv`. It has a bias, one for each filter, only with a `bias_attr`."""

    def __init__(
        self,
        feature_size: int,
        output_size: int,
        num_filters: int = 1,
        max_depth: int = 2,
        act: Activation = "tanh",
        param_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        name: str | None = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__(dtype)
        self._act, self._max_depth = act, max_depth
        self.bias = self.create_parameter([num_filters], bias_attr or False, is_bias=True)
        self.weight = self.create_parameter([feature_size, 3, output_size, num_filters], param_attr)

    def forward(self, nodes_vector: Variable, edge_set: Variable) -> Variable:
        given = nodes_vector, edge_set, self.weight
        y = emit(tree_convolution.tree_conv, *given, max_depth=self._max_depth)
        if self.bias is not None:
            y = emit(elementwise.elementwise_add, y, self.bias, axis=3)
        return activate(y, self._act)
