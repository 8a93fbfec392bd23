"""A parameter that is learned as a length and a direction."""

from typing import Any, ClassVar

from refluid.build.initializers import Initializer
from refluid.build.parameters import ParamAttr
from refluid.ir import Spec, Variable, emit
from refluid.ops.math import activation, elementwise, reduce


class _Lengths(Initializer):
    """The L2 norms of a weight, over all its axes but `dim`."""

    def __init__(self, weight: Variable, dim: int | None) -> None:
        self.weight = weight
        self.axes = [axis for axis in range(weight.ndim) if axis != dim]

    def compute(self, into: Variable | None = None) -> Variable:
        name = f"{self.weight.name}_norm"
        squares = emit(activation.square, self.weight, name=name)
        if self.axes:
            squares = emit(reduce.reduce_sum, squares, dim=self.axes, keep_dim=True, name=name)
        return emit(activation.sqrt, squares, name=name, into=into)

    def fill(self, var: Variable) -> None:
        self.compute(var)


class WeightNormParamAttr(ParamAttr):
    """The weight is g * v / |v|, with a norm and a `g` for each index of `dim`, or one for all.

    The parameters are `name_g` and `name_v`, and the weight starts out equal to `v`.
    """

    params_with_weight_norm: ClassVar[list[Variable]] = []

    def __init__(
        self,
        dim: int | None = None,
        name: str | None = None,
        initializer: Initializer | None = None,
        learning_rate: float = 1.0,
        regularizer: Any = None,
        trainable: bool = True,
        do_model_average: bool | None = False,
        need_clip: bool = True,
        *,
        gradient_clip: Any = None,
    ) -> None:
        given = name, initializer, learning_rate, regularizer, trainable, do_model_average
        super().__init__(*given, need_clip, gradient_clip=gradient_clip)
        self.dim = dim

    def create(self, name: str, spec: Spec, default: Initializer) -> Variable:
        direction = super().create(f"{name}_v", spec, default)
        lengths = _Lengths(direction, None if self.dim is None else range(spec.ndim)[self.dim])
        shape = [1 if axis in lengths.axes else size for axis, size in enumerate(spec.shape)]
        plain = ParamAttr()
        vars(plain).update(vars(self), initializer=lengths)
        gain = plain.create(f"{name}_g", spec.with_shape(shape), lengths)
        factor = emit(elementwise.elementwise_div, gain, lengths.compute(), name=name)
        weight = emit(elementwise.elementwise_mul, direction, factor, name=name)
        self.params_with_weight_norm.append(weight)
        return weight
