"""Mixed precision in imperative mode: a builder that casts each operator's inputs on the way in."""

import contextlib
from collections.abc import Collection, Iterator
from typing import Any

from refluid.eager.state import current_place
from refluid.errors import ArgumentError
from refluid.ir import (
    Call,
    Variable,
    VarType,
    WrappingBuilder,
    building,
    current_builder,
    in_dygraph_mode,
    switch_builder,
)
from refluid.ir.builder import Builder
from refluid.ops import precision
from refluid.ops.precision import Policy
from refluid.ops.tensor.creation import cast

_LOW, _FULL = VarType.BF16, VarType.FP32


class CastingBuilder(WrappingBuilder):
    """Without a policy it only widens: what an `auto_cast` block gave fits whatever follows it."""

    def __init__(self, inner: Builder, policy: Policy | None) -> None:
        super().__init__(inner.inner if isinstance(inner, CastingBuilder) else inner)
        self.policy = policy

    def _given(self, tensor: Variable, low: bool) -> Variable:
        before, after = (_FULL, _LOW) if low else (_LOW, _FULL)
        if tensor.dtype != before:
            return tensor
        attrs = {"in_dtype": before, "out_dtype": after}
        return self.inner.apply(Call(cast, {"X": [tensor]}, attrs, {}, None))[0]

    def _slots_to_lower(self, call: Call) -> Collection[str]:
        if self.policy is None or call.definition.results[0].name in call.into:
            return ()
        arriving = {
            slot: all(tensor.dtype == _LOW for tensor in computed)
            for slot, tensors in call.inputs.items()
            if (computed := [tensor for tensor in tensors if not tensor.persistable])
        }
        return self.policy.lowered_slots(call.definition.type, call.inputs, arriving)

    def apply(self, call: Call) -> list[Variable]:
        if call.definition is cast or not call.definition.results:
            return self.inner.apply(call)
        lowered = self._slots_to_lower(call)
        inputs = {
            slot: [self._given(tensor, slot in lowered) for tensor in tensors]
            for slot, tensors in call.inputs.items()
        }
        return self.inner.apply(call._replace(inputs=inputs))


def as_requested(builder: Builder) -> Builder:
    """Under `refluid run --precision bf16` the whole script is an `auto_cast` block."""
    wanted = precision.requested() and precision.usable(current_place().device)
    return CastingBuilder(builder, Policy()) if wanted else builder


def _require_level(level: str) -> str:
    if level.upper() not in ("O0", "O1", "O2"):
        raise ArgumentError(f"`level` must be 'O0', 'O1' or 'O2', but it is {level!r}")
    return level.upper()


@contextlib.contextmanager
def auto_cast(
    enable: bool = True,
    custom_white_list: Collection[str] | None = None,
    custom_black_list: Collection[str] | None = None,
    level: str = "O1",
    dtype: str = "bfloat16",
) -> Iterator[None]:
    """Inside the block, products and convolutions compute in bfloat16, at either level."""
    policy = Policy.custom(custom_white_list, custom_black_list)
    enable = _require_level(level) != "O0" and enable
    if not in_dygraph_mode():
        if enable:
            raise ArgumentError(
                "auto_cast works only in imperative mode",
                fix="for a Program, wrap the optimizer with paddle.static.amp.decorate",
            )
        yield
        return
    builder = current_builder()
    enable = enable and precision.usable(current_place().device)
    if not (enable or isinstance(builder, CastingBuilder)):
        yield
        return
    if not isinstance(builder, CastingBuilder):
        previous = switch_builder(CastingBuilder(builder, None))
        if previous is not builder:  # This thread has a builder of its own, such as a tracer.
            switch_builder(previous)
    with building(CastingBuilder(builder, policy if enable else None)):
        yield


def decorate(
    models: Any,
    optimizers: Any = None,
    level: str = "O1",
    master_weight: bool | None = None,
    save_dtype: str | None = None,
    dtype: str = "bfloat16",
) -> Any:
    """The parameters stay float32, and are their own master weights, so nothing changes."""
    _require_level(level)
    if save_dtype not in (None, "float32"):
        raise ArgumentError(
            f"parameters are kept and saved in float32, not in {save_dtype}",
            fix="cast the state dict's values before saving it",
        )
    return models if optimizers is None else (models, optimizers)
