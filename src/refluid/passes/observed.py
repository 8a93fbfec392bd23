"""What a user can observe of a program. No pass may change any of it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from refluid.errors import RefluidError
from refluid.ir import Operator, Program, Spec, as_list
from refluid.ir.dataflow import reads, walk, writes
from refluid.ir.rules import result_specs
from refluid.ops.autodiff import backward


@dataclass(frozen=True)
class Observed:
    """The names that matter in themselves, besides those of persistable variables.

    values: fed, fetched, or passed by name into or out of a loop.
    stopped: no gradient goes back through these: `stop_gradient` and `no_grad_set`.
    gradients: their gradient is taken or clipped, or they are checkpoints.
    misdeclared: their rank in this run is not, or may not be, the declared one.
    """

    values: frozenset[str]
    stopped: frozenset[str] = frozenset()
    gradients: frozenset[str] = frozenset()
    misdeclared: frozenset[str] = frozenset()


def passed_by_name(op: Operator) -> Iterator[str]:
    """The names through which an operator with a sub-block gives that values, or takes them."""
    definition = op.definition
    yield from (name for slot in definition.inputs if slot.accepts for name in op.input(slot.name))
    yield from (name for slot in definition.results for name in op.output(slot.name))
    for key in definition.attributes.keys() & op.attrs.keys():
        yield from (item for item in as_list(op.attrs[key]) if isinstance(item, str))


def inferred_specs(op: Operator, actual: Mapping[str, Spec]) -> dict[str, Spec] | None:
    """The Specs of `op`'s results, from `actual` or else the declared ones. None if they misfit."""
    specs = {name: op.block.resolve(name).spec for name in reads(op)}
    try:
        return result_specs(op, specs | {name: actual[name] for name in specs if name in actual})
    except RefluidError:  # Old models declare shapes that do not fit each other, and still run.
        return None


def _misdeclared(program: Program, ranks: Mapping[str, int]) -> frozenset[str]:
    """`fluid.layers.data` takes a feed of any rank. This follows such a rank through the program."""
    block = program.global_block()
    actual = {
        name: block.vars[name].spec.with_shape([None] * rank)
        for name, rank in ranks.items()
        if name in block.vars and block.vars[name].ndim != rank
    }
    for op in block.ops if actual else ():
        changed = [actual[name] for name in reads(op) if name in actual]
        if changed and (op.sub_blocks or not all(spec.shape for spec in changed)):
            inner = (name for each in walk([op]) for name in writes(each))
            actual |= dict.fromkeys(
                [*inner, *(passed_by_name(op) if op.sub_blocks else ())], Spec()
            )
        elif changed:
            found = inferred_specs(op, actual) or {}
            actual |= {n: spec for n, spec in found.items() if spec.ndim != block.resolve(n).ndim}
    return frozenset(actual)


def observe(
    program: Program,
    kept: Collection[str],
    stops: Collection[str] = (),
    ranks: Mapping[str, int] | None = None,
) -> Observed:
    """`kept` is what is fed or fetched. `stops` and `ranks` are those of `optimize_for_run`."""
    values, stopped, gradients = set(kept), set(stops), set[str]()
    for op in walk(program.global_block().ops):
        if op.type == backward.type:
            stopped.update(op.attrs.get("stop_gradients", ()))
            gradients.update(
                op.inputs["X"], *(op.attrs.get(k, ()) for k in ("clipped", "checkpoints"))
            )
        elif op.sub_blocks:
            values.update(passed_by_name(op))
    misdeclared = _misdeclared(program, ranks or {})
    return Observed(frozenset(values), frozenset(stopped), frozenset(gradients), misdeclared)
