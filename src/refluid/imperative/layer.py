"""Layer: a part of a network, which owns parameters and other layers."""

import collections
import importlib
import itertools
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

import torch

from refluid.errors import ArgumentError, ProgramError
from refluid.imperative import loading
from refluid.imperative.state import as_place, in_dygraph_mode
from refluid.imperative.tensor import Tensor
from refluid.ir import FLOATS, DTypeLike, Parameter, Variable, as_dtype, unique_name
from refluid.layers import parameters
from refluid.layers.initializers import Initializer
from refluid.layers.nn.noise import mode
from refluid.layers.v2.tensor.dtypes import get_default_dtype
from refluid.ops.support import torch_dtype
from refluid.values import Place

_STORES = ("_parameters", "_sub_layers", "_buffers")
# `Layer._helper` is an old spelling, so it lives with those, and loads when a script asks for it.
_HELPER = "refluid.paddle.fluid._object_helper"
_hook_ids = itertools.count()


class _Unchosen(str):
    """Fluid's default type, which gives way to `paddle.set_default_dtype`."""


_FLOAT32 = _Unchosen("float32")


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class HookRemoveHelper:
    def __init__(self, hooks: dict[int, Any], hook: Callable[..., Any]) -> None:
        self._hooks, self._hook_id = hooks, next(_hook_ids)
        hooks[self._hook_id] = hook

    def remove(self) -> None:
        self._hooks.pop(self._hook_id, None)


class Layer:
    """A subclass makes its parts in `__init__` and uses them in `forward`, in either mode."""

    def __init__(self, name_scope: str | None = None, dtype: DTypeLike | None = None) -> None:
        self.training = True
        self._full_name = unique_name.generate(name_scope or _snake_case(type(self).__name__))
        self._dtype: DTypeLike = get_default_dtype() if dtype is None else dtype
        self._built = False
        self._parameters: dict[str, Any] = collections.OrderedDict()
        self._sub_layers: dict[str, Any] = collections.OrderedDict()
        self._buffers: dict[str, Any] = collections.OrderedDict()
        self._non_persistable_buffer_names_set: set[str] = set()
        self._forward_pre_hooks: dict[int, Callable[..., Any]] = {}
        self._forward_post_hooks: dict[int, Callable[..., Any]] = {}

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no `forward` method")

    def backward(self, *inputs: Any) -> Any:
        raise ProgramError("a Layer has no backward pass of its own", fix="call loss.backward()")

    def _build_once(self, *inputs: Any, **kwargs: Any) -> None:
        """For a layer that makes its parameters when it first sees its inputs."""

    def __call__(self, *inputs: Any, **kwargs: Any) -> Any:
        for hook in tuple(self._forward_pre_hooks.values()):
            if (replaced := hook(self, inputs)) is not None:
                inputs = replaced if isinstance(replaced, tuple) else (replaced,)
        if not self._built:
            self._build_once(*inputs, **kwargs)
            self._built = True
        outputs = self.forward(*inputs, **kwargs)
        for hook in tuple(self._forward_post_hooks.values()):
            if (replaced := hook(self, inputs, outputs)) is not None:
                outputs = replaced
        return outputs

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> HookRemoveHelper:
        """Call `hook(layer, inputs)` before `forward`. What it returns replaces the inputs."""
        return HookRemoveHelper(self._forward_pre_hooks, hook)

    def register_forward_post_hook(self, hook: Callable[..., Any]) -> HookRemoveHelper:
        """Call `hook(layer, inputs, outputs)` after `forward`. It may return other outputs."""
        return HookRemoveHelper(self._forward_post_hooks, hook)

    def full_name(self) -> str:
        return self._full_name

    def train(self) -> None:
        self._set_training(True)

    def eval(self) -> None:
        self._set_training(False)

    def _set_training(self, training: bool) -> None:
        mode.training = training
        for layer in self.sublayers(include_self=True):
            layer.training = training

    def create_parameter(
        self,
        shape: Iterable[int],
        attr: parameters.AttrLike = None,
        dtype: DTypeLike | None = _FLOAT32,
        is_bias: bool = False,
        default_initializer: Initializer | None = None,
    ) -> Any:
        """A parameter named after this layer, or None if `attr` is False."""
        if attr is False:
            return None
        create = parameters.bias if is_bias else parameters.weight
        element = self._parameter_dtype() if dtype is None or dtype is _FLOAT32 else dtype
        return create(self._full_name, attr, shape, element, default_initializer)

    def _parameter_dtype(self) -> DTypeLike:
        return get_default_dtype()

    def create_variable(
        self,
        name: str | None = None,
        persistable: bool | None = None,
        dtype: DTypeLike | None = None,
        type: Any = None,
    ) -> Any:
        """A variable named after this layer, for `assign` to fill."""
        key = f"{self._full_name}.{name}" if name else f"{self._full_name}._generated_var"
        element = self._dtype if dtype is None else dtype
        variable = parameters.state(key if name else unique_name.generate(key), [0], element)
        variable.persistable = bool(persistable)
        return variable

    create_tensor = create_variable

    def _put(self, store: str, name: str, value: Any, kind: type) -> Any:
        if store not in vars(self):
            raise ProgramError(
                f"{type(self).__name__} is given `{name}` before Layer.__init__ has run",
                fix="call super().__init__() first",
            )
        if not isinstance(name, str) or not name:
            raise ArgumentError(f"a part of a layer needs a name, but it is given {name!r}")
        if value is not None and not isinstance(value, kind):
            raise ArgumentError(
                f"`{name}` must be a {kind.__name__} or None, but it is a {type(value).__name__}",
                fix="to change a parameter's values, call its set_value" * (kind is Parameter),
            )
        for other in (vars(self), *(vars(self)[key] for key in _STORES if key != store)):
            other.pop(name, None)
        vars(self)[store][name] = value
        return value

    def add_parameter(self, name: str, parameter: Any) -> Any:
        return self._put("_parameters", name, parameter, Parameter)

    def add_sublayer(self, name: str, sublayer: Any) -> Any:
        return self._put("_sub_layers", name, sublayer, Layer)

    def register_buffer(self, name: str, tensor: Any, persistable: bool = True) -> None:
        """Keep a tensor that is not trained. `state_dict` has it if it is `persistable`."""
        self._put("_buffers", name, tensor, Variable)
        hidden = self._non_persistable_buffer_names_set
        (hidden.discard if persistable else hidden.add)(name)

    def __setattr__(self, name: str, value: Any) -> None:
        own = vars(self)
        if isinstance(getattr(type(self), name, None), property):
            object.__setattr__(self, name, value)
        elif isinstance(value, Parameter) or name in own.get("_parameters", ()):
            self.add_parameter(name, value)
        elif isinstance(value, Layer) or name in own.get("_sub_layers", ()):
            self.add_sublayer(name, value)
        elif name in own.get("_buffers", ()) and isinstance(value, Variable | None):
            self._buffers[name] = value
        elif isinstance(value, Tensor) and "_buffers" in own and in_dygraph_mode():
            self.register_buffer(name, value, persistable=False)
        else:
            own.get("_buffers", {}).pop(name, None)
            own[name] = value

    def __getattr__(self, name: str) -> Any:
        own = vars(self)
        for store in _STORES:
            if name in own.get(store, ()):
                return own[store][name]
        if name == "_helper" and "_full_name" in own:
            return importlib.import_module(_HELPER).LayerObjectHelper(self._full_name)
        advice = "" if "_full_name" in own else ": its __init__ must call super().__init__() first"
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}{advice}")

    def __delattr__(self, name: str) -> None:
        for store in _STORES:
            if name in vars(self)[store]:
                del vars(self)[store][name]
                return
        object.__delattr__(self, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(name for store in _STORES for name in vars(self)[store])]

    def named_children(self) -> Iterator[tuple[str, "Layer"]]:
        return _once(self._sub_layers.items())

    def children(self) -> Iterator["Layer"]:
        return (layer for _, layer in self.named_children())

    def _walk(self, prefix: str, above: tuple[int, ...] = ()) -> Iterator[tuple[str, "Layer"]]:
        """Every layer under each of its names."""
        yield prefix, self
        above = (*above, id(self))
        for name, layer in self._sub_layers.items():
            if layer is not None and id(layer) not in above:
                yield from layer._walk(_joined(prefix, name), above)

    def named_sublayers(
        self,
        prefix: str = "",
        include_sublayers: bool = True,
        include_self: bool = False,
        layers_set: Any = None,
    ) -> Iterator[tuple[str, "Layer"]]:
        layers = _once(self._walk(prefix))
        return itertools.islice(layers, not include_self, None if include_sublayers else 1)

    def sublayers(self, include_sublayers: bool = True, include_self: bool = False) -> list[Any]:
        below = [layer for _, layer in self.named_sublayers()]
        return [self] * include_self + (below if include_sublayers else list(self.children()))

    def _members(self, store: str, prefix: str, deep: bool) -> Iterator[tuple[str, Any]]:
        layers = self._walk(prefix) if deep else [(prefix, self)]
        return _once(
            (_joined(path, name), member)
            for path, layer in layers
            for name, member in vars(layer)[store].items()
        )

    def named_parameters(
        self, prefix: str = "", include_sublayers: bool = True
    ) -> Iterator[tuple[str, Any]]:
        return self._members("_parameters", prefix, include_sublayers)

    def parameters(self, include_sublayers: bool = True) -> list[Any]:
        return [parameter for _, parameter in self._members("_parameters", "", include_sublayers)]

    def named_buffers(
        self, prefix: str = "", include_sublayers: bool = True
    ) -> Iterator[tuple[str, Any]]:
        return self._members("_buffers", prefix, include_sublayers)

    def buffers(self, include_sublayers: bool = True) -> list[Any]:
        return [buffer for _, buffer in self._members("_buffers", "", include_sublayers)]

    def apply(self, fn: Callable[["Layer"], object]) -> Self:
        """Call `fn` on each layer inside this one, and then on this one."""
        for layer in self.children():
            layer.apply(fn)
        fn(self)
        return self

    def clear_gradients(self) -> None:
        for parameter in self.parameters():
            parameter.clear_gradient()

    def to(
        self,
        device: Place | str | None = None,
        dtype: DTypeLike | None = None,
        blocking: Any = None,
    ) -> Self:
        """Move the parameters and buffers to a device, or give the floats among them a type."""
        for tensor in (*self.parameters(), *self.buffers()):
            data: torch.Tensor = tensor._data
            cast = dtype is not None and tensor.dtype in FLOATS
            element = torch_dtype(as_dtype(dtype)) if dtype is not None and cast else data.dtype
            target = data.device if device is None else as_place(device).device
            data.data, gradient = data.data.to(target, element), data.grad
            data.grad = None if gradient is None else gradient.to(target, element)
        return self

    def state_dict(
        self,
        destination: dict[str, Any] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
    ) -> dict[str, Any]:
        """The parameters and persistable buffers, by paths such as `features.0.weight`."""
        found = collections.OrderedDict() if destination is None else destination
        hidden = self._non_persistable_buffer_names_set
        for name, member in (*self._parameters.items(), *self._buffers.items()):
            if member is not None and not (name in hidden and name in self._buffers):
                found[structured_name_prefix + name] = member
        for name, layer in self._sub_layers.items() if include_sublayers else ():
            if layer is not None:
                found.update(
                    Layer.state_dict(layer, None, True, f"{structured_name_prefix}{name}.")
                )
        return found

    def set_state_dict(
        self,
        state_dict: Mapping[str, Any],
        include_sublayers: bool = True,
        use_structured_name: bool = True,
    ) -> None:
        """Take the values of a state dict. What is missing or does not fit is named in a warning."""
        own = self.state_dict(include_sublayers=include_sublayers)
        loading.assign(own, state_dict, use_structured_name)
        for path, layer in self._walk(""):
            if "_unloaded" in vars(layer) and not layer._built:  # Its parameters are yet to come.
                start = _joined(path, "")
                layer._unloaded = {key.removeprefix(start): v for key, v in state_dict.items()}

    def set_dict(
        self,
        stat_dict: Any = None,
        include_sublayers: bool = True,
        use_structured_name: bool = True,
        *,
        state_dict: Any = None,
    ) -> None:
        """Fluid's name for `set_state_dict`."""
        given = state_dict if stat_dict is None else stat_dict
        Layer.set_state_dict(self, given, include_sublayers, use_structured_name)

    load_dict = set_dict

    def extra_repr(self) -> str:
        return ""

    def __repr__(self) -> str:
        parts = "".join(f"({name}): {layer!r}\n" for name, layer in self._sub_layers.items())
        inside = f"\n{textwrap.indent(parts, '  ')}" if parts else ""
        return f"{type(self).__name__}({self.extra_repr()}{inside})"


def _once(named: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    seen = set()
    for name, member in named:
        if member is not None and id(member) not in seen:
            seen.add(id(member))
            yield name, member
