"""What a Layer of Fluid's has as its `_helper`."""

from typing import Any

from refluid.api.fluid.layer_helper import LayerHelperBase
from refluid.build.support import Activation, activate
from refluid.ir import Variable


class LayerObjectHelper(LayerHelperBase):
    def __init__(self, name: str) -> None:
        super().__init__(name, name)

    def input_dtype(self, inputs_in: Any) -> Any:
        return (inputs_in[0] if isinstance(inputs_in, list | tuple) else inputs_in).dtype

    def append_activation(
        self, input_var: Variable, act: Activation = None, use_cudnn: Any = None
    ) -> Variable:
        return activate(input_var, act, self.name)
