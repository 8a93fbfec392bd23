"""The builder that runs each operator at once, on torch's autograd."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from refluid.build.training.support import LIVE_PARAMETERS
from refluid.eager.explain import SIZED_BY_VALUES, explained, note_sizes
from refluid.eager.state import current_place
from refluid.eager.tensor import Parameter, Tensor, computed
from refluid.errors import ProgramError, RefluidError
from refluid.ir import AnyOp, Builder, Call, Mode, Spec, Variable
from refluid.ops.allocator import keep_freed_memory
from refluid.ops.context import Run
from refluid.ops.fused.batch_norm import fused_batch_norm
from refluid.ops.invoke import Bound, bind
from refluid.ops.nn.batch_norm import batch_norm
from refluid.ops.nn.convolution import conv2d
from refluid.ops.nn.layout import is_last, keep_packed
from refluid.ops.support import torch_dtype
from refluid.settings import is_plain
from refluid.values import dense


def _without_value(variable: Variable) -> ProgramError:
    return ProgramError(
        f"needs values, but `{variable.name}` belongs to a Program, and this is imperative mode",
        details=variable.source.describe("made") if variable.source else (),
        fix="call paddle.enable_static() first to build a Program, "
        "or make a tensor with paddle.to_tensor",
    )


def unshared(value: Any, owner: Tensor) -> Any:
    """Only a persistable tensor is updated in place, and no other may see that happen."""
    if value.__class__ is not torch.Tensor:
        return value
    memory = dense(owner._data).untyped_storage().data_ptr()
    return value.clone() if value.untyped_storage().data_ptr() == memory else value


def _faster(call: Call) -> Call:
    """A batch normalization that trains, as the fused operator that Programs use for it."""
    attrs = call.attrs
    frozen = attrs["is_test"] or attrs["use_global_stats"] or is_last(attrs["data_layout"])
    if frozen or call.inputs.keys() != {"X", "Scale", "Bias", "Mean", "Variance"}:
        return call
    kept = {"momentum": attrs["momentum"], "epsilon": attrs["epsilon"], "relu": False}
    return call._replace(definition=fused_batch_norm, attrs=kept)


class EagerBuilder(Builder):
    """Runs each operator at once."""

    mode = Mode.IMPERATIVE

    def __init__(self) -> None:
        keep_freed_memory()
        self._runs: dict[torch.device, Run] = {}
        self._latest: dict[AnyOp, tuple[Mapping[str, Any], Bound]] = {}

    def _run(self) -> Run:
        device = current_place().device
        return self._runs.get(device) or self._runs.setdefault(device, Run(device))

    def _bound(self, definition: AnyOp, attrs: Mapping[str, Any]) -> Bound:
        latest = self._latest.get(definition)
        if latest is None or latest[0] != attrs:
            latest = self._latest[definition] = attrs, bind(definition, attrs)
        return latest[1]

    def apply(self, call: Call) -> list[Variable]:
        definition, inputs, attrs, into, _ = (
            _faster(call) if call.definition is batch_norm and not is_plain() else call
        )
        given: list[Any] = []
        first: Any = None
        sized = definition.type in SIZED_BY_VALUES
        for slot in definition.inputs:
            if not slot.accepts:
                continue
            tensors: Any = (into if slot.name in definition.amends else inputs).get(slot.name, ())
            for tensor in tensors:
                if not isinstance(tensor, Tensor):
                    raise _without_value(tensor)
                first = tensor if first is None else first
                sized = sized or tensor._sized_by is not None
            if slot.many:
                given.append([tensor._data for tensor in tensors])
            else:
                given.append(tensors[0]._data if tensors else None)
        if definition is conv2d and isinstance(inputs["Filter"][0], Parameter):
            keep_packed(given[1])
        try:
            values = self._bound(definition, attrs)(self._run(), given)
        except Exception as error:
            if definition.effect and not isinstance(error, RefluidError):
                raise
            raise explained(error, call, given) from None
        results: list[Any] = []
        for output, found in zip(definition.results, values, strict=True):
            targets: Any = into.get(output.name) if into else None
            for index, value in enumerate(found if output.many else (found,)):
                if targets:
                    targets[index]._store(value, fresh=first is None)
                    results.append(targets[index])
                    continue
                if first is not None and first._persistable:
                    value = unshared(value, first)
                elif value.__class__ is torch.Tensor and first is not None and value is first._data:
                    value = value.view_as(value)  # Each tensor has a gradient of its own.
                results.append(computed(value))
        if sized:
            note_sizes(call, results)
        return results

    def declare(
        self,
        name: str,
        spec: Spec,
        initialize: Callable[[Variable], object],
        parameter: Mapping[str, Any] | None = None,
    ) -> Variable:
        shape = [size or 0 for size in spec.shape]
        data = torch.empty(shape, dtype=torch_dtype(spec.dtype), device=current_place().device)
        tensor = Tensor.holding(data) if parameter is None else Parameter.of(data, **parameter)
        tensor.name, tensor.persistable = name, True
        initialize(tensor)
        if parameter is not None:
            LIVE_PARAMETERS[id(tensor)] = tensor
        return tensor
