"""Activations as layers."""

from refluid.api.v2.nn import functional as F
from refluid.api.v2.nn.stateless import Stateless
from refluid.ir import Variable

__all__ = [
    "CELU",
    "ELU",
    "GELU",
    "SELU",
    "Hardshrink",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "LeakyReLU",
    "LogSigmoid",
    "LogSoftmax",
    "Maxout",
    "Mish",
    "ReLU",
    "ReLU6",
    "Sigmoid",
    "Silu",
    "Softmax",
    "Softplus",
    "Softshrink",
    "Softsign",
    "Swish",
    "Tanh",
    "Tanhshrink",
    "ThresholdedReLU",
]


class CELU(Stateless):
    """`functional.celu` as a layer."""

    def __init__(self, alpha: float = 1.0, name: str | None = None) -> None:
        super().__init__()
        self._alpha = alpha
        self._name = name

    def forward(self, x: Variable) -> Variable:
        return F.celu(x, self._alpha, self._name)


class ELU(Stateless):
    """`functional.elu` as a layer."""

    def __init__(self, alpha: float = 1.0, name: str | None = None) -> None:
        super().__init__()
        self._alpha = alpha
        self._name = name

    def forward(self, x: Variable) -> Variable:
        return F.elu(x, self._alpha, self._name)


class GELU(Stateless):
    """`functional.gelu` as a layer."""

    def __init__(self, approximate: bool = False, name: str | None = None) -> None:
        super().__init__()
        self._approximate = approximate
        self._name = name

    def forward(self, x: Variable) -> Variable:
        return F.gelu(x, self._approximate, self._name)


class SELU(Stateless):
    """`functional.selu` as a layer."""

    def __init__(
        self,
        scale: float = 1.0507009873554805,
        alpha: float = 1.6732632423543772,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._scale = scale
        self._alpha = alpha
        self._name = name

    def forward(self, x: Variable) -> Variable:
        return F.selu(x, self._scale, self._alpha, self._name)


class Hardshrink(Stateless):
    """`functional.hardshrink` as a layer."""

    def __init__(self, threshold: float = 0.5, name: str | None = None) -> None:
        super().__init__()
        self._threshold = threshold
        self._name = name

    def forward(self, x: Variable) -> Variable:
        return F.hardshrink(x, self._threshold, self._name)


class Hardsigmoid(Stateless):
    """`functional.hardsigmoid` as a layer."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.name = name

    def forward(self, x: Variable) -> Variable:
        return F.hardsigmoid(x, name=self.name)


class Hardswish(Stateless):
    """`functional.hardswish` as a layer."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self._name = name

    def forward(self, x: Variable) -> Variable:
        return F.hardswish(x, self._name)


class Hardtanh(Stateless):
    """`functional.hardtanh` as a layer."""

    def __init__(self, min: float = -1.0, max: float = 1.0, name: str | None = None) -> None:
        super().__init__()
        self._min = min
        self._max = max
        self._name = name

    def forward(self, x: Variable) -> Variable:
        return F.hardtanh(x, self._min, self._max, self._name)


class LeakyReLU(Stateless):
    """`functional.leaky_relu` as a layer."""

    def __init__(self, negative_slope: float = 0.01, name: str | None = None) -> None:
        super().__init__()
        self._negative_slope = negative_slope
        self._name = name

    def forward(self, x: Variable) -> Variable:
        return F.leaky_relu(x, self._negative_slope, self._name)


class LogSigmoid(Stateless):
    """`functional.log_sigmoid` as a layer."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self._name = name

    def forward(self, x: Variable) -> Variable:
        return F.log_sigmoid(x, self._name)


class LogSoftmax(Stateless):
    """`functional.log_softmax` as a layer."""

    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__()
        self._axis = axis
        self._name = name

    def forward(self, x: Variable) -> Variable:
        return F.log_softmax(x, self._axis, name=self._name)


class Maxout(Stateless):
    """`functional.maxout` as a layer."""

    def __init__(self, groups: int, axis: int = 1, name: str | None = None) -> None:
        super().__init__()
        self._groups = groups
        self._axis = axis
        self._name = name

    def forward(self, x: Variable) -> Variable:
        return F.maxout(x, self._groups, self._axis, self._name)


class Mish(Stateless):
    """`functional.mish` as a layer."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self._name = name

    def forward(self, x: Variable) -> Variable:
        return F.mish(x, self._name)


class ReLU(Stateless):
    """`functional.relu` as a layer."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self._name = name

    def forward(self, x: Variable) -> Variable:
        return F.relu(x, self._name)


class ReLU6(Stateless):
    """`functional.relu6` as a layer."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self._name = name

    def forward(self, x: Variable) -> Variable:
        return F.relu6(x, self._name)


class Sigmoid(Stateless):
    """`functional.sigmoid` as a layer."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.name = name

    def forward(self, x: Variable) -> Variable:
        return F.sigmoid(x, self.name)


class Silu(Stateless):
    """`functional.silu` as a layer."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self._name = name

    def forward(self, x: Variable) -> Variable:
        return F.silu(x, self._name)


class Softmax(Stateless):
    """`functional.softmax` as a layer."""

    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__()
        self._axis = axis
        self._name = name

    def forward(self, x: Variable) -> Variable:
        return F.softmax(x, self._axis, name=self._name)


class Softplus(Stateless):
    """`functional.softplus` as a layer."""

    def __init__(self, beta: float = 1, threshold: float = 20, name: str | None = None) -> None:
        super().__init__()
        self._beta = beta
        self._threshold = threshold
        self._name = name

    def forward(self, x: Variable) -> Variable:
        return F.softplus(x, self._beta, self._threshold, self._name)


class Softshrink(Stateless):
    """`functional.softshrink` as a layer."""

    def __init__(self, threshold: float = 0.5, name: str | None = None) -> None:
        super().__init__()
        self._threshold = threshold
        self._name = name

    def forward(self, x: Variable) -> Variable:
        return F.softshrink(x, self._threshold, self._name)


class Softsign(Stateless):
    """`functional.softsign` as a layer."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self._name = name

    def forward(self, x: Variable) -> Variable:
        return F.softsign(x, self._name)


class Swish(Stateless):
    """`functional.swish` as a layer."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self._name = name

    def forward(self, x: Variable) -> Variable:
        return F.swish(x, self._name)


class Tanh(Stateless):
    """`functional.tanh` as a layer."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self._name = name

    def forward(self, x: Variable) -> Variable:
        return F.tanh(x, self._name)


class Tanhshrink(Stateless):
    """`functional.tanhshrink` as a layer."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self._name = name

    def forward(self, x: Variable) -> Variable:
        return F.tanhshrink(x, self._name)


class ThresholdedReLU(Stateless):
    """`functional.thresholded_relu` as a layer."""

    def __init__(self, threshold: float = 1.0, name: str | None = None) -> None:
        super().__init__()
        self._threshold = threshold
        self._name = name

    def forward(self, x: Variable) -> Variable:
        return F.thresholded_relu(x, self._threshold, self._name)
