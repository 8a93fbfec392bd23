"""Removing what does nothing, and computing what is constant."""

import torch
from torch import Tensor

from refluid.errors import RefluidError
from refluid.ir import Block, Operator, Variable, emit
from refluid.ir.attributes import complete
from refluid.ir.dataflow import reads, walk, writes
from refluid.ops.context import Run
from refluid.ops.invoke import bind
from refluid.ops.math.activation import scale
from refluid.ops.nn.dropout import dropout
from refluid.ops.tensor.creation import assign
from refluid.passes.graph import unused_name
from refluid.passes.inference.frozen import Frozen, FrozenGraph
from refluid.passes.matcher import attributes_of
from refluid.passes.patterns import Attr, Either, Op, Var, rewrite

# A folded result may always be this large, and else no larger than what it is computed from.
_SMALL = 1 << 20
_STATISTICS = {"MeanOut", "VarianceOut", "OutScale", "OutState", "OutAccum"}


@rewrite("simplify_with_basic_ops_pass", Op(dropout, Var("x"), is_test=True, bind="op"))
def remove_dropout(x: Variable, op: Operator) -> Variable:
    given = attributes_of(op)
    if given["dropout_implementation"] == "upscale_in_train":
        return x
    return emit(scale, x, scale=1 - given["dropout_prob"])


@rewrite(
    "identity_scale_op_clean_pass",
    Either(Op(scale, Var("x"), bias_after_scale=Attr("_order")), Op(assign, Var("x"))),
)
def remove_identity(x: Variable, _order: bool = True) -> Variable:
    return x


def _evaluated(op: Operator, constants: dict[str, Tensor]) -> dict[str, Tensor]:
    """The results, or nothing if they are not small tensors."""
    definition = op.definition
    given = [
        [constants[name] for name in op.input(slot.name)]
        if slot.many
        else next((constants[name] for name in op.input(slot.name)), None)
        for slot in definition.inputs
        if slot.accepts
    ]
    attributes_of(op)  # Refuses what the kernel would ignore.
    kernel = bind(definition, complete(definition, op.attrs), op)
    try:
        results = kernel(Run(torch.device("cpu")), given)
    except (RefluidError, RuntimeError, IndexError, ValueError):
        return {}  # The model's own operator fails. It stays, for a run that reaches it to explain.
    values = {
        name: value
        for slot, result in zip(definition.results, results, strict=False)
        for name, value in zip(
            op.output(slot.name), result if slot.many else [result], strict=False
        )
    }
    room = max(_SMALL, sum(constants[name].numel() for name in reads(op)))
    small = all(isinstance(value, Tensor) and value.numel() <= room for value in values.values())
    return values if small else {}


def _is_foldable(graph: FrozenGraph, op: Operator) -> bool:
    definition, outer = op.definition, graph.block.parent
    return (
        all(graph.value(name) is not None for name in reads(op))
        and not (definition.random or definition.effect or definition.amends or op.sub_blocks)
        and all(len(graph.writers[n]) == 1 and not graph.is_pinned(n) for n in writes(op))
        and not (outer and any(map(outer.find, writes(op))))
    )


def fold_constants(model: Frozen) -> int:
    """Compute now what depends on the weights alone, in loops and branches too."""
    count = 0
    for graph in model.graphs():
        for op in graph.ordered():
            if _is_foldable(graph, op) and (values := _evaluated(op, model.constants)):
                graph.remove([op])
                for name, value in values.items():
                    del graph.block.vars[name]
                    graph.constant(value, name)
                count += 1
        graph.store()
    return count


def drop_idle_writes(block: Block) -> None:
    """In test mode, batch norms and quantizers write back their statistics unchanged: stop that."""
    for op in walk(block.ops):
        testing = op.attrs.get("is_test") and not op.attrs.get("trainable_statistics")
        if testing or op.attrs.get("use_global_stats"):
            for slot in op.outputs.keys() & _STATISTICS:
                for name in set(op.output(slot)).intersection(op.input_arg_names):
                    spare = unused_name(op.block, name)
                    Variable(op.block, name=spare, spec=op.block.resolve(name).spec)
                    op.outputs[slot] = [spare]
