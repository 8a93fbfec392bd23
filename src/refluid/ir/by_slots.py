"""A Block's `append_op` and `create_var`, where the builder of imperative code must have them."""

from collections.abc import Mapping
from typing import Any

from refluid.ir import unique_name
from refluid.ir.attributes import refuse_unknown
from refluid.ir.block import Block
from refluid.ir.builder import Mode, current_builder, in_dygraph_mode
from refluid.ir.emit import as_list, emit_all
from refluid.ir.spec import Spec
from refluid.ir.table import lookup
from refluid.ir.variable import Variable


def takes_tensors(block: Block) -> bool:
    """Whether imperative code, run or traced, builds in this block's program."""
    builder = current_builder()
    return builder.mode is not Mode.STATIC and builder.block.program is block.program


def emit_op(
    type: str,
    inputs: Mapping[str, Any],
    outputs: Mapping[str, Any],
    attrs: Mapping[str, Any],
    stop_gradient: bool = False,
) -> list[Variable]:
    """`emit_all`, by Paddle's names for the operator's type, slots and attributes."""
    definition = lookup(type)
    filled = {slot: as_list(given) for slot, given in inputs.items() if given is not None}
    refuse_unknown(definition, attrs, [slot for slot in filled if filled[slot]])
    known = {a.parameter: attrs.get(name) for name, a in definition.attributes.items()}
    operands = [filled.get(slot.name) or None for slot in definition.inputs]
    results = emit_all(definition, *operands, into=outputs, **known)
    for result in results if stop_gradient else ():
        if not result.persistable:  # An initializer or an optimizer leaves a parameter trainable.
            result.stop_gradient = True
    return results


def new_variable(block: Block, *args: Any, **kwargs: Any) -> Variable:
    """A variable of the block. In imperative mode, a tensor for an operator to write to."""
    if not (in_dygraph_mode() and takes_tensors(block)) or kwargs.get("is_data"):
        return Variable(block, *args, **kwargs)
    name = kwargs.get("name") or unique_name.generate("_generated_var")
    dtype = kwargs.get("dtype")
    spec = Spec.of(kwargs.get("shape") or [0], "float32" if dtype is None else dtype)
    tensor = current_builder().declare(name, kwargs.get("spec") or spec, lambda empty: None)
    tensor.persistable = bool(kwargs.get("persistable"))
    return tensor
