"""Lowering a whole Program."""

from collections.abc import Mapping, Sequence

import numpy as np

from refluid.errors import LoDError, MissingValueError, UnsupportedError, listing
from refluid.export.folding import Array
from refluid.export.graph import Sym, constant, new_graph, vector
from refluid.export.int8 import use_integers
from refluid.export.model import Lowered, finish, lod_name
from refluid.export.scope import Scope, can_fold
from refluid.export.support import numpy_type
from refluid.export.table import LOWERINGS
from refluid.formats.tensors import Stored
from refluid.ir import Block, Operator, Program, Spec, Variable, VarType
from refluid.ir.dataflow import reads, slice_for, walk, writes
from refluid.ir.table import OPERATORS

MOST_CHANNELS = 4  # Of an image whose channels come last.
ONE_SEQUENCE = Spec((2,), VarType.INT64)  # As the Spec of a feed's only level of LoD.


def image_axes(spec: Spec) -> tuple[int, ...]:
    """The height and the width, if this may be a batch of images or clips."""
    if spec.ndim < 4 or spec.lod_level:
        return ()
    first, last = (spec.shape[axis] or MOST_CHANNELS + 1 for axis in (-3, -1))
    start = spec.ndim - (3 if last <= MOST_CHANNELS < first else 2)
    return start, start + 1


def input_spec(variable: Variable) -> Spec:
    """As declared, but with the batch and an image's sides open: old models take any."""
    return with_open_sizes(variable.spec)


def with_open_sizes(spec: Spec) -> Spec:
    opened = {0, *image_axes(spec)} if spec.ndim > 1 else set()
    return spec.with_shape(None if at in opened else size for at, size in enumerate(spec.shape))


def _needed(program: Program, fetches: Sequence[str]) -> list[Operator]:
    return slice_for(program.global_block().ops, fetches)


def unlowered(program: Program, feeds: Sequence[str], fetches: Sequence[str]) -> list[str]:
    """The needed operator types that have no lowering. One that reads only weights needs none."""
    varying, missing = set(feeds), set()
    for operator in walk(_needed(program, fetches)):
        foldable = operator.type in OPERATORS and can_fold(operator.definition)
        if not foldable or not varying.isdisjoint(reads(operator)):
            varying.update(writes(operator))
            missing |= {operator.type} - LOWERINGS.keys()
    return sorted(missing)


def refuse_assertions(program: Program) -> None:
    """A file would answer where the program stops, since ONNX cannot raise."""
    if any(op.type == "assert" for op in walk(program.global_block().ops)):
        raise UnsupportedError(
            "the model has an Assert, which an ONNX file would pass over",
            fix="run it with the predictor, or save the network without the Assert",
        )


def _input(name: str, specs: Mapping[str, Spec]) -> Sym:
    spec = specs[name]
    dims = tuple(f"{name}.size{at}" if n is None else n for at, n in enumerate(spec.shape))
    offsets = np.dtype(np.int64)
    lod = tuple(Sym(offsets, (f"{lod_name(name, k)}.size0",)) for k in range(spec.lod_level))
    x = Sym(numpy_type(spec.dtype), dims or None, lod=lod)
    is_one_sequence = len(lod) == 1 and specs.get(lod_name(name, 0)) == ONE_SEQUENCE
    return x.with_lod(vector([0, x.size(0)])) if is_one_sequence else x


def _weight(stored: Stored | Array) -> Sym:
    if not isinstance(stored, Stored):
        return constant(np.atleast_1d(stored))
    levels = stored.lod.levels if stored.lod else ()
    return _weight(stored.array).with_lod(*(constant(level, np.int64) for level in levels))


def _fetched(scope: Scope, block: Block, name: str) -> Sym:
    value = scope.get(name)
    if value is None:
        raise MissingValueError(f"nothing computes the output `{name}`")
    if not isinstance(value, Sym):
        raise UnsupportedError(
            f"the output `{name}` is not a tensor, so it has no lowering to ONNX"
        )
    # ONNX wants a rank for each output, even one whose rank only the run decides.
    return value if value.dims else value.shaped([None] * max(block.var(name).ndim, 1))


def _lower(
    block: Block,
    ops: Sequence[Operator],
    weights: Mapping[str, Stored | Array],
    specs: Mapping[str, Spec],
    names: Sequence[str],
    fetches: Sequence[str],
    for_runtime: bool,
) -> Lowered:
    with new_graph() as graph:
        feeds = {name: _input(name, specs) for name in names}
        scope = Scope({name: _weight(stored) for name, stored in weights.items()} | feeds)
        scope.lower(ops, fetches)
        outputs = {name: _fetched(scope, block, name) for name in fetches}
        use_integers(graph, [x for y in outputs.values() for x in (y, *y.lod)], for_runtime)
    if reused := [name for name, y in outputs.items() if feeds.get(name, y).wire != y.wire]:
        raise UnsupportedError(
            f"{listing(reused)} is fed, changed and fetched, but ONNX needs two names for that",
            fix="fetch a copy, made with fluid.layers.assign",
        )
    hints = {x.wire: name for name, x in scope.values.items() if isinstance(x, Sym)}
    return finish(graph, feeds, outputs, hints)


def lower(
    program: Program,
    weights: Mapping[str, Stored | Array],
    feeds: Sequence[str],
    fetches: Sequence[str],
    specs: Mapping[str, Spec] | None = None,
    for_runtime: bool = False,
) -> Lowered:
    """The program in ONNX. LoD level k of an input or output `x` is the int64 tensor `x.lod<k>`.

    `specs` replaces `input_spec` for some feeds. With `x.lod0` as ONE_SEQUENCE, the graph takes all
    rows of `x`, at least one, as a sequence. What cannot be lowered is an UnsupportedError.
    A quantized model comes in QDQ form; `for_runtime`, in the form that ONNX Runtime runs in int8.
    """
    if missing := unlowered(program, feeds, fetches):
        error = UnsupportedError(
            f"no lowering to ONNX exists for {listing(missing)}",
            fix="run the model with the predictor or the Executor, or save it without that part",
        )
        error.operator = missing[0]
        raise error
    block, ops = program.global_block(), _needed(program, fetches)
    chosen = {name: input_spec(block.var(name)) for name in feeds} | dict(specs or {})
    while True:
        try:
            return _lower(block, ops, weights, chosen, feeds, fetches, for_runtime)
        except LoDError as error:
            # Fluid takes a feed's LoD from the data, so some models never declared theirs.
            behind = {*error.culprits}
            behind.update(name for op in slice_for(ops, error.culprits) for name in reads(op))
            plain = [name for name in feeds if name in behind and not chosen[name].lod_level]
            if not plain:
                raise
            chosen[plain[0]] = chosen[plain[0]].with_lod_level(1)
