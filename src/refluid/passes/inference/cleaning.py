"""Removing what does nothing, computing what is constant, and giving each value its own name."""

import contextlib
import itertools

import torch
from torch import Tensor

from refluid.errors import RefluidError
from refluid.ir import Block, Operator, Spec, Variable, emit
from refluid.ir.attributes import complete, refuse_unknown
from refluid.ir.dataflow import overwrites, reads, walk, writes
from refluid.ops.context import Run
from refluid.ops.invoke import bind
from refluid.ops.math.activation import scale
from refluid.ops.nn.dropout import dropout
from refluid.ops.support import spec_of
from refluid.ops.tensor.creation import assign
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
def remove_identity(x: Variable, _order: bool = True) -> Variable | None:
    return x if x.is_tensor else None


def _evaluated(graph: FrozenGraph, op: Operator) -> dict[str, Tensor]:
    """The results, or nothing if they are not small tensors. A failure is left for the run."""
    definition, constants = op.definition, graph.model.constants
    given = [
        [constants[name] for name in op.input(slot.name)]
        if slot.many
        else next((constants[name] for name in op.input(slot.name)), None)
        for slot in definition.inputs
        if slot.accepts
    ]
    try:
        refuse_unknown(definition, op.attrs, [slot for slot, names in op.inputs.items() if names])
        results = bind(definition, complete(definition, op.attrs), op)(
            Run(torch.device("cpu")), given
        )
    except Exception:
        return {}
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


def fold_constants(model: Frozen) -> int:
    graph, count = FrozenGraph(model), 0
    for op in graph.ordered():
        definition = op.definition
        if (
            all(name in model.constants for name in reads(op))
            and not (definition.random or definition.effect or definition.amends or op.sub_blocks)
            and all(len(graph.writers[n]) == 1 and not graph.is_pinned(n) for n in writes(op))
            and (values := _evaluated(graph, op))
        ):
            for name, value in values.items():
                variable = graph.block.resolve(name)
                variable.spec, variable.persistable = spec_of(value) or variable.spec, True
                model.constants[name] = value.contiguous()
            graph.remove([op])
            count += 1
    graph.store()
    return count


def _result_spec(op: Operator, name: str) -> Spec:
    """What `op` writes to a variable whose declaration is that of its last value."""
    block, definition = op.block, op.definition
    with contextlib.suppress(RefluidError):
        inputs = {slot: list(map(block.resolve, names)) for slot, names in op.inputs.items()}
        inferred = block.infer(definition, inputs, complete(definition, op.attrs))
        for slot, specs in zip(definition.results, inferred, strict=True):
            if name in op.output(slot.name):
                return dict(zip(op.output(slot.name), specs, strict=False))[name]
    return Spec(dtype=block.resolve(name).dtype)


def unused_name(block: Block, stem: str) -> str:
    return next(name for n in itertools.count() if (name := f"{stem}.{n}") not in block.vars)


def separate_reused_names(model: Frozen) -> int:
    """`reshape(inplace=True)` and its kin write to their input. All values but the last get new names."""
    graph, count = FrozenGraph(model), 0
    block, current = graph.block, dict[str, str]()
    reused = {
        name
        for name, writers in graph.writers.items()
        if len(writers) > 1
        and block.resolve(name).is_tensor
        and not (block.resolve(name).persistable or name in model.feeds)
        and not any(op.sub_blocks for op in writers | graph.readers[name])
        and all(name in overwrites(op) for op in writers)
    }
    for op in graph.ordered():
        for name in current.keys() & op.input_arg_names:
            op._rename_input(name, current[name])
        for name in reused.intersection(writes(op)):
            graph.writers[name].discard(op)
            current.pop(name, None)
            if graph.writers[name]:
                current[name] = unused_name(block, name)
                Variable(block, name=current[name], spec=_result_spec(op, name))
                op._rename_output(name, current[name])
                count += 1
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
