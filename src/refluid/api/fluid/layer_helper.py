"""`paddle.fluid.layer_helper`: what libraries write their own layers with."""

from collections.abc import Iterator
from typing import Any

from refluid.build.layer_helper import LayerHelperBase, attr_for_each, common_dtype
from refluid.build.parameters import ParamAttr, add_bias, as_attr
from refluid.build.support import activate, layer_name
from refluid.errors import ArgumentError
from refluid.ir import (
    Variable,
    VarType,
    as_list,
)

__all__ = ["LayerHelper", "LayerHelperBase"]


class LayerHelper(LayerHelperBase):
    """Also reads the layer's arguments, which it is given as `**locals()`."""

    def __init__(self, layer_type: str, **kwargs: Any) -> None:
        super().__init__(layer_name(layer_type, kwargs.get("name")), layer_type)
        self.kwargs = {**kwargs, "name": self.name}

    def multiple_input(self, input_param_name: str = "input") -> list[Variable]:
        return as_list(self.kwargs.get(input_param_name, []))

    def input(self, input_param_name: str = "input") -> Variable:
        inputs = self.multiple_input(input_param_name)
        if len(inputs) != 1:
            raise ArgumentError(
                f"{self.layer_type} takes one `{input_param_name}`, not {len(inputs)}"
            )
        return inputs[0]

    def input_dtype(self, input_param_name: str = "input") -> VarType | None:
        return common_dtype(self.multiple_input(input_param_name), self.layer_type)

    def _attr(self, key: str) -> Any:
        given = self.kwargs.get(key)
        if isinstance(given, list | tuple):
            return [as_attr(item) for item in given]
        return given is not False and as_attr(given)

    @property
    def param_attr(self) -> Any:
        return self._attr("param_attr")

    @property
    def bias_attr(self) -> Any:
        return self._attr("bias_attr")

    def multiple_param_attr(self, length: int) -> list[ParamAttr]:
        return attr_for_each(self.param_attr, length, self.layer_type)

    def iter_inputs_and_params(
        self, input_param_name: str = "input"
    ) -> Iterator[tuple[Variable, ParamAttr]]:
        inputs = self.multiple_input(input_param_name)
        return zip(inputs, self.multiple_param_attr(len(inputs)), strict=True)

    def append_bias_op(
        self, input_var: Variable, dim_start: int = 1, dim_end: int | None = None
    ) -> Variable:
        return add_bias(input_var, self.name, self.bias_attr, dim_start, dim_end)

    def append_activation(self, input_var: Variable) -> Variable:
        return activate(input_var, self.kwargs.get("act"), self.name)

    def is_instance(self, param_name: str, cls: type) -> None:
        if not isinstance(self.kwargs.get(param_name), cls):
            raise ArgumentError(f"`{param_name}` of {self.layer_type} must be a {cls.__name__}")
