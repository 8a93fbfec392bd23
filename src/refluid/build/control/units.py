"""One step of a GRU or of an LSTM, as an object that makes its parameters when first called."""

import copy
import inspect
from collections.abc import Callable
from typing import TypeAlias

from refluid.build import math, tensor
from refluid.build.parameters import AttrLike, as_attr, bias, weight
from refluid.errors import ArgumentError
from refluid.ir import DTypeLike, Variable, unique_name

Squash: TypeAlias = Callable[[Variable], Variable] | None


def suffixed(attr: AttrLike, suffix: str) -> AttrLike:
    """The same options for another parameter: a name, if there is one, gets the suffix."""
    if attr is False or as_attr(attr).name is None:
        return attr
    twin = copy.copy(as_attr(attr))
    twin.name = f"{twin.name}{suffix}"
    return twin


class _Unit:
    def __init__(
        self,
        name_scope: str,
        hidden_size: int,
        param_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        gate_activation: Squash = None,
        activation: Squash = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        self._start(name_scope)
        self._full_name = unique_name.generate(f"{name_scope}/{type(self).__name__}")
        self._hidden_size, self._dtype = hidden_size, dtype
        self._param_attr, self._bias_attr = param_attr, bias_attr
        self._gate = gate_activation or math.sigmoid
        self._activation = activation or math.tanh
        self._projections: dict[str, tuple[Variable, Variable | None]] = {}

    def _start(self, name_scope: str) -> None:
        unique_name.generate(name_scope)  # Fluid's units are Layers, and take this number too.

    def _keep(self, name: str, parameter: Variable | None) -> None:
        setattr(self, name, parameter)

    def full_name(self) -> str:
        return self._full_name

    def parameters(self, include_sublayers: bool = True) -> list[Variable]:
        """The weights, and then the biases."""
        kinds = zip(*self._projections.values(), strict=True)
        return [parameter for kind in kinds for parameter in kind if parameter is not None]

    def _project(self, x: Variable, hidden: Variable, parts: int, suffix: str = "") -> Variable:
        """[x, hidden] @ W + b, as wide as `parts` hidden states."""
        if suffix not in self._projections:
            known, columns = x.spec.shape[-1], parts * self._hidden_size
            shape = [None if known is None else known + self._hidden_size, columns]
            self._projections[suffix] = (
                weight(self._full_name, suffixed(self._param_attr, suffix), shape, self._dtype),
                bias(self._full_name, suffixed(self._bias_attr, suffix), [columns], self._dtype),
            )
            for kind, made in zip(("weight", "bias"), self._projections[suffix], strict=True):
                self._keep(f"{suffix}_{kind}", made)
        matrix, offsets = self._projections[suffix]
        product = math.matmul(tensor.concat([x, hidden], 1), matrix)
        return product if offsets is None else math.elementwise_add(product, offsets)


class BasicGRUUnit(_Unit):
    """h' = u * h + (1 - u) * activation([x, r * h] @ Wc + bc), where r, u = gate([x, h] @ Wg + bg)."""

    def forward(self, input: Variable, pre_hidden: Variable) -> Variable:
        reset, update = tensor.split(self._gate(self._project(input, pre_hidden, 2, "_gate")), 2, 1)
        candidate = self._activation(self._project(input, reset * pre_hidden, 1, "_candidate"))
        return update * pre_hidden + (1 - update) * candidate

    def __call__(self, input: Variable, pre_hidden: Variable) -> Variable:
        return self.forward(input, pre_hidden)


class BasicLSTMUnit(_Unit):
    """c' = c * sigmoid(f + forget_bias) + sigmoid(i) * tanh(j), and h' = tanh(c') * sigmoid(o),
    where i, j, f, o = [x, h] @ W + b.

    Fluid ignored other activations, and its trained weights depend on that, so they are refused.
    """

    def __init__(
        self,
        name_scope: str,
        hidden_size: int,
        param_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        gate_activation: Squash = None,
        activation: Squash = None,
        forget_bias: float = 1.0,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__(name_scope, hidden_size, param_attr, bias_attr, dtype=dtype)
        self._forget_bias = forget_bias
        given = (gate_activation, self._gate), (activation, self._activation)
        if any(asked and inspect.unwrap(asked) is not inspect.unwrap(own) for asked, own in given):
            raise ArgumentError(
                "an LSTM unit takes only sigmoid and tanh: Fluid ignored other activations",
                fix="drop them, which keeps Fluid's numbers",
            )

    def forward(
        self, input: Variable, pre_hidden: Variable, pre_cell: Variable
    ) -> tuple[Variable, Variable]:
        gates = self._project(input, pre_hidden, 4)
        input_gate, candidate, forget_gate, output_gate = tensor.split(gates, 4, -1)
        kept = pre_cell * self._gate(math.scale(forget_gate, bias=self._forget_bias))
        cell = kept + self._gate(input_gate) * self._activation(candidate)
        return self._activation(cell) * self._gate(output_gate), cell

    def __call__(
        self, input: Variable, pre_hidden: Variable, pre_cell: Variable
    ) -> tuple[Variable, Variable]:
        return self.forward(input, pre_hidden, pre_cell)
