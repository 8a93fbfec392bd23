"""`paddle.fluid.layer_helper`: what libraries write their own layers with."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from refluid.build.initializers import Initializer
from refluid.build.parameters import AttrLike, ParamAttr, add_bias, as_attr, bias, weight
from refluid.build.support import activate, layer_name
from refluid.errors import ArgumentError, DTypeError
from refluid.ir import (
    BlockBuilder,
    Dim,
    DTypeLike,
    Operator,
    Parameter,
    Program,
    Spec,
    Variable,
    VarType,
    as_list,
    building,
    current_builder,
    default_main_program,
    default_startup_program,
    emit_all,
    in_dygraph_mode,
    lookup,
    unique_name,
)
from refluid.ir.attributes import refuse_unknown

__all__ = ["LayerHelper", "LayerHelperBase"]


class LayerHelperBase:
    """Makes a layer's parameters and variables, under the layer's name."""

    def __init__(self, name: str, layer_type: str) -> None:
        self.name = name
        self.layer_type = layer_type

    @property
    def main_program(self) -> Program:
        return default_main_program()

    @property
    def startup_program(self) -> Program:
        return default_startup_program()

    def create_parameter(
        self,
        attr: AttrLike,
        shape: Sequence[Dim],
        dtype: DTypeLike | None = None,
        is_bias: bool = False,
        default_initializer: Initializer | None = None,
        stop_gradient: bool = False,
        type: VarType = VarType.LOD_TENSOR,
    ) -> Variable | None:
        """A weight or a bias; none if `attr` is False."""
        if attr is False:
            return None
        element = VarType.FP32 if dtype is None else dtype
        made = (bias if is_bias else weight)(self.name, attr, shape, element, default_initializer)
        if made is not None and stop_gradient:
            made.stop_gradient = True
        return made

    def create_variable_for_type_inference(
        self, dtype: DTypeLike | None, stop_gradient: bool = False, shape: Any = None
    ) -> Variable:
        """A variable for an operator to write to, which gives it its shape."""
        name = unique_name.generate(f"{self.name}.tmp")
        return self.create_variable(
            name=name, dtype=dtype, shape=shape, stop_gradient=stop_gradient
        )

    create_tmp_variable = create_variable_for_type_inference

    def create_variable(self, *args: Any, **kwargs: Any) -> Variable:
        builder = current_builder()
        if not in_dygraph_mode():
            return builder.block.create_var(*args, **kwargs)
        name, dtype = (
            kwargs.get("name") or unique_name.generate("_generated_var"),
            kwargs.get("dtype"),
        )
        spec = Spec.of(kwargs.get("shape") or (), VarType.FP32 if dtype is None else dtype)
        variable = builder.declare(name, spec, lambda empty: None)
        variable.persistable = kwargs.get("persistable", False)
        variable.stop_gradient = kwargs.get("stop_gradient", False)
        return variable

    def create_global_variable(
        self, persistable: bool = False, *args: Any, **kwargs: Any
    ) -> Variable:
        if in_dygraph_mode():
            return self.create_variable(*args, persistable=persistable, **kwargs)
        return self.main_program.global_block().create_var(*args, persistable=persistable, **kwargs)

    def create_or_get_global_variable(
        self, name: str, *args: Any, **kwargs: Any
    ) -> tuple[Variable, bool]:
        """The variable of that name, and whether it is new."""
        is_new = not self.main_program.global_block().has_var(name)
        return self.create_global_variable(*args, name=name, **kwargs), is_new

    def set_variable_initializer(self, var: Variable, initializer: Initializer) -> None:
        """Have the startup program give `var` its first value."""
        if in_dygraph_mode():
            initializer(var)
            return
        startup = self.startup_program.global_block()
        with building(BlockBuilder(startup)):
            initializer(startup.create_var(name=var.name, spec=var.spec, persistable=True))

    def append_op(
        self,
        type: str,
        inputs: Mapping[str, Any] | None = None,
        outputs: Mapping[str, Any] | None = None,
        attrs: Mapping[str, Any] | None = None,
        stop_gradient: bool = False,
    ) -> Operator | None:
        """Use an operator by Paddle's names for its type, slots and attributes."""
        builder = current_builder()
        if not in_dygraph_mode():
            return builder.block.append_op(type, inputs, outputs, attrs)
        definition, attrs = lookup(type), attrs or {}
        filled = {
            slot: as_list(given) for slot, given in (inputs or {}).items() if given is not None
        }
        refuse_unknown(definition, attrs, [slot for slot in filled if filled[slot]])
        known = {a.parameter: attrs.get(name) for name, a in definition.attributes.items()}
        operands = [filled.get(slot.name) or None for slot in definition.inputs]
        for result in emit_all(definition, *operands, into=outputs, **known):
            result.stop_gradient = result.stop_gradient or stop_gradient
        return None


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
        dtypes = {variable.dtype for variable in self.multiple_input(input_param_name)}
        if len(dtypes) > 1:
            raise DTypeError(
                f"the inputs of {self.layer_type} are {' and '.join(sorted(d.label for d in dtypes))}",
                fix="convert them to one type with fluid.layers.cast",
            )
        return next(iter(dtypes), None)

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
        attrs = as_list(self.param_attr)
        if len(attrs) not in (1, length):
            raise ArgumentError(
                f"{self.layer_type} has {length} inputs, but {len(attrs)} param_attr"
            )
        return attrs if len(attrs) == length else [copy.copy(attrs[0]) for _ in range(length)]

    def iter_inputs_and_params(
        self, input_param_name: str = "input"
    ) -> Iterator[tuple[Variable, ParamAttr]]:
        inputs = self.multiple_input(input_param_name)
        return zip(inputs, self.multiple_param_attr(len(inputs)), strict=True)

    def get_parameter(self, name: str) -> Parameter:
        found = self.main_program.global_block().var(name)
        if not isinstance(found, Parameter):
            raise ArgumentError(f"`{name}` is a variable, but not a parameter")
        return found

    def append_bias_op(
        self, input_var: Variable, dim_start: int = 1, dim_end: int | None = None
    ) -> Variable:
        return add_bias(input_var, self.name, self.bias_attr, dim_start, dim_end)

    def append_activation(self, input_var: Variable) -> Variable:
        return activate(input_var, self.kwargs.get("act"), self.name)

    def is_instance(self, param_name: str, cls: type) -> None:
        if not isinstance(self.kwargs.get(param_name), cls):
            raise ArgumentError(f"`{param_name}` of {self.layer_type} must be a {cls.__name__}")
