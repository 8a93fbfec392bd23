"""`jit.save`, `jit.load` and Fluid's TracedLayer."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from refluid.build.noise import mode
from refluid.eager.creation import to_tensor
from refluid.eager.files import INFO, read_info
from refluid.eager.layer import Layer
from refluid.eager.state import require_imperative
from refluid.eager.tensor import Parameter, Tensor
from refluid.errors import ArgumentError, RefluidError, listing
from refluid.formats.graph import PADDLE_2_VERSION, serialize_program
from refluid.formats.pickling import write_pickle
from refluid.formats.saving import save_files
from refluid.formats.weights import weight_files
from refluid.io import inference
from refluid.io.models import Model, read_model, saved_variables
from refluid.io.state import PathLike, as_path, collect
from refluid.ir import FLOATS, Program, Variable, as_list, emit_all, in_dygraph_mode
from refluid.ir.attributes import complete
from refluid.ir.dataflow import walk
from refluid.jit.functions import StaticFunction, as_input
from refluid.jit.running import Runner
from refluid.jit.tracing import Input, Trace, bound, leaves, nested, trace
from refluid.runtime import Executor
from refluid.values import CPUPlace, Scope, dense, scope_guard


@contextlib.contextmanager
def evaluating(layer: Layer | None) -> Iterator[None]:
    layers = [] if layer is None else layer.sublayers(include_self=True)
    before = mode.training, [(inner, inner.training) for inner in layers]
    mode.training = False
    for inner in layers:
        inner.training = False
    try:
        yield
    finally:
        mode.training = before[0]
        for inner, training in before[1]:
            inner.training = training


def _scope(tensors: dict[str, Tensor]) -> Scope:
    scope = Scope()
    for name, tensor in tensors.items():
        scope.write(name, dense(tensor._data).detach())
    return scope


def _chosen_outputs(found: Trace, output_spec: Sequence[Any] | None) -> list[Variable]:
    if output_spec is None:
        return found.outputs
    by_name = {variable.name: variable for variable in found.outputs}
    if all(spec.name in by_name for spec in output_spec):
        return [by_name[spec.name] for spec in output_spec]
    if len(output_spec) != len(found.outputs):
        raise ArgumentError(
            f"`output_spec` must name some of the outputs {listing(by_name)}",
            fix="or save a Layer whose `forward` returns just what the model is to give",
        )
    return found.outputs


def save(layer: Any, path: PathLike, input_spec: Any = None, **configs: Any) -> None:
    """Trace a Layer or a function for prediction, and write PATH.pdmodel and PATH.pdiparams."""
    prefix = inference.as_prefix(path)
    layer = getattr(layer, "_layers", layer) if type(layer).__name__ == "DataParallel" else layer
    function = layer.forward if isinstance(layer, Layer) else layer
    if not callable(function):
        raise ArgumentError(f"jit.save needs a Layer or a function, not {layer!r:.60}")
    static = function if isinstance(function, StaticFunction) else StaticFunction(function)
    owner = layer if isinstance(layer, Layer) else static.layer
    if isinstance(layer, TranslatedLayer) and input_spec is None:
        input_spec = layer._inputs
    with evaluating(owner):  # Through the layer, so that its hooks run too.
        found = trace(layer, static.arguments(input_spec), owner)
    outputs = _chosen_outputs(found, configs.get("output_spec"))
    program = inference.normalize_program(found.main_program, found.inputs, outputs)
    tensors = collect(saved_variables(program), _scope(found.captured))
    keys = {id(tensor): key for key, tensor in (owner.state_dict() if owner else {}).items()}
    info = {}
    for name in tensors:
        tensor = found.captured[name]
        info[name] = {
            "structured_name": keys.get(id(tensor), name),
            "stop_gradient": tensor.stop_gradient,
        } | ({"trainable": tensor.trainable} if isinstance(tensor, Parameter) else {})
    files: dict[str, Any] = {
        f"{prefix.name}.pdmodel": serialize_program(program, PADDLE_2_VERSION),
        prefix.name + INFO: functools.partial(write_pickle, info),
    }
    weights = weight_files(tensors, f"{prefix.name}.pdiparams") if tensors else {}
    save_files(prefix.parent, files | weights)


class TranslatedLayer(Layer):
    """A saved model as a Layer, which predicts and can be trained further."""

    def __init__(self, model: Model, info: dict[str, dict[str, Any]]) -> None:
        super().__init__()
        self._model, self._runners = model, dict[bool, Runner]()
        block = model.program.global_block()
        self._inputs = [Input(block.var(name).spec, name) for name in model.feed_names]
        written = {name for op in walk(block.ops) for name in op.output_arg_names}
        for name, stored in model.weights.items():
            tensor = to_tensor(stored.array)
            fixed = info.get(name, {}).get("stop_gradient", name in written)
            parameter = Parameter.of(tensor._data, not fixed and tensor.dtype in FLOATS)
            parameter.name = name
            self.add_parameter(name, parameter)
        self.training = False

    def program(self, method_name: str = "forward") -> Program:
        return self._model.program

    def _runner(self) -> Runner:
        if self.training not in self._runners:
            model = self._model
            program = model.program.copy(lambda op: True)
            for op in walk(program.global_block().ops):
                if "is_test" in op.definition.attributes:
                    op._set_attr("is_test", not self.training)
            ends = model.feed_names, model.fetch_names
            self._runners[self.training] = Runner(program, *ends, self._parameters, stops=False)
        return self._runners[self.training]

    def _appended(self, inputs: Sequence[Variable]) -> list[Variable]:
        """The model's operators, used again one by one, for a layer that is being traced."""
        values = self._parameters | dict(zip(self._model.feed_names, inputs, strict=True))
        for op in self._model.program.global_block().ops:
            if op.type in ("feed", "fetch"):
                continue
            definition = op.definition
            given = [[values[n] for n in op.input(slot.name)] or None for slot in definition.inputs]
            attrs = complete(definition, op.attrs)
            named = {definition.attributes[name].parameter: value for name, value in attrs.items()}
            names = [name for slot in definition.results for name in op.output(slot.name)]
            values.update(zip(names, emit_all(definition, *given, **named), strict=False))
        return [values[name] for name in self._model.fetch_names]

    def forward(self, *inputs: Any) -> Any:
        if len(inputs) != len(self._inputs):
            raise ArgumentError(
                f"the model takes {listing(self._model.feed_names)}, but it is given "
                f"{len(inputs)} inputs"
            )
        given: list[Any] = [x if isinstance(x, Variable) else to_tensor(x) for x in inputs]
        results = self._runner()(given) if in_dygraph_mode() else self._appended(given)
        return results[0] if len(results) == 1 else results


def load(path: PathLike, **configs: Any) -> TranslatedLayer:
    """Any inference model, by its prefix or its folder."""
    require_imperative("paddle.jit.load")
    prefix = as_path(path, "path")
    graph, params = (configs.get(key) for key in ("model_filename", "params_filename"))
    model = read_model(prefix / graph if graph else prefix, params and prefix / params)
    return TranslatedLayer(model, read_info(prefix))


class TracedLayer:
    """A Layer as a Program for prediction. `TracedLayer.trace` makes one."""

    def __init__(
        self,
        program: Program,
        parameters: Any,
        feed_names: Sequence[str],
        fetch_names: Sequence[str],
    ) -> None:
        self._program, self._feed_names, self._fetch_names = program, feed_names, fetch_names
        named = parameters if isinstance(parameters, dict) else {p.name: p for p in parameters}
        self._tensors: dict[str, Tensor] = named

    @property
    def program(self) -> Program:
        return self._program

    @staticmethod
    def trace(layer: Layer, inputs: Any) -> tuple[Any, "TracedLayer"]:
        """The layer's outputs for these inputs, and its Program. The batch size stays open."""
        require_imperative("TracedLayer.trace")
        inputs = as_list(inputs)
        outputs = layer(*inputs)

        def traced(batch_is_open: bool) -> Trace:
            numbers = iter(range(len(leaves(inputs))))

            def feed(given: Any) -> Any:
                if not isinstance(found := as_input(given), Input):
                    return given
                spec = found.spec.with_dim(0, None) if batch_is_open else found.spec
                return Input(spec, f"feed_{next(numbers)}")

            with evaluating(layer):
                return trace(layer, bound(layer.forward, nested(inputs, feed), {}), layer)

        try:
            found = traced(batch_is_open=True)
        except RefluidError:  # Python code needs the batch size, so the Program keeps this one.
            found = traced(batch_is_open=False)
        feeds, fetches = ([v.name for v in end] for end in (found.inputs, found.outputs))
        return outputs, TracedLayer(found.main_program, found.captured, feeds, fetches)

    def set_strategy(self, build_strategy: Any = None, exec_strategy: Any = None) -> None:
        """Strategies change no result, and refluid chooses its own."""

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        runner = Runner(self._program, self._feed_names, self._fetch_names, self._tensors)
        with torch.no_grad():
            given = [x if isinstance(x, Tensor) else Tensor(x) for x in inputs]
            return [result.numpy() for result in runner(given)]

    def save_inference_model(
        self,
        dirname: PathLike,
        feed: Sequence[int] | None = None,
        fetch: Sequence[int] | None = None,
    ) -> None:
        """Write Fluid's folder. `feed` and `fetch` choose inputs and outputs by their positions."""
        feeds, fetches = (
            list(names) if chosen is None else [names[index] for index in chosen]
            for names, chosen in ((self._feed_names, feed), (self._fetch_names, fetch))
        )
        targets = [self._program.global_block().var(name) for name in fetches]
        with scope_guard(_scope(self._tensors)):
            executor = Executor(CPUPlace())
            inference.save_inference_model(dirname, feeds, targets, executor, self._program)
