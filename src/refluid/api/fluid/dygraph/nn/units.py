"""The GRU and LSTM units of `fluid.contrib`, as Layers that own their parameters."""

from typing import Any

from refluid.build.control import units
from refluid.eager.layer import Layer


class _Owner(Layer):
    def _start(self, name_scope: str) -> None:
        Layer.__init__(self, name_scope)
        self._unloaded: dict[str, Any] = {}

    def _keep(self, name: str, parameter: Any) -> None:
        if self.add_parameter(name, parameter) is not None and name in self._unloaded:
            parameter.set_value(self._unloaded.pop(name))


class BasicGRUUnit(_Owner, units.BasicGRUUnit):
    """One step of a GRU. Its parameters are made in the first call."""

    __init__, forward = units.BasicGRUUnit.__init__, units.BasicGRUUnit.forward


class BasicLSTMUnit(_Owner, units.BasicLSTMUnit):
    """One step of an LSTM. Its parameters are made in the first call."""

    __init__, forward = units.BasicLSTMUnit.__init__, units.BasicLSTMUnit.forward
