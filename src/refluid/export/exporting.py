"""From a saved model to a checked ONNX file."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from refluid.errors import (
    FeedError,
    FileError,
    KernelError,
    RefluidError,
    UnsupportedError,
    listing,
)
from refluid.export.assertions import with_checked_outputs
from refluid.export.checking import Candidate, Reference, depth_in
from refluid.export.folding import Array
from refluid.export.model import Lowered, lod_name
from refluid.export.probing import Example, Probe, Specs
from refluid.export.program import lower
from refluid.export.samples import Batch
from refluid.formats.content import identify
from refluid.formats.saving import save_file
from refluid.formats.tensors import Stored
from refluid.formats.weights import LAYOUTS
from refluid.io.models import GRAPHS, Model
from refluid.ir.dataflow import walk, writes
from refluid.passes.inference import PASSES, freeze, optimize_for_inference
from refluid.runtime.feeds import conformed
from refluid.runtime.selection import select
from refluid.values import to_torch

_LARGEST_FILE = 2**31 - 2**24
_FIX = "run the model with the predictor, and report this with the model"
_SEEDS = 3  # A near tie in a ranking may fall either way; a wrong lowering fails every time.


@dataclass
class Exported:
    inputs: Specs
    outputs: list[str]
    checks: int  # On how many inputs it matched the Executor.
    notes: list[str] = field(default_factory=list)


def _lowerer(model: Model, reference: Reference) -> Callable[[Specs], Lowered]:
    feeds, fetches = model.feed_names, model.fetch_names
    frozen = freeze(select(reference.program, feeds, fetches), feeds, fetches, reference.scope)
    with torch.no_grad():
        optimize_for_inference(frozen, PASSES)
    block = frozen.program.global_block()
    changed = {name for op in walk(block.ops) for name in writes(op)}
    if state := [name for name in model.weights if name in changed and block.var(name).persistable]:
        raise UnsupportedError(
            f"the model changes {listing(state)} from one call to the next, and ONNX keeps no state",
            fix="feed and fetch that state, or save a program cloned with for_test=True",
        )
    weights: dict[str, Stored | Array] = {
        **model.weights,
        **{name: value.numpy() for name, value in frozen.constants.items()},
    }
    return functools.partial(
        lower, with_checked_outputs(frozen.program, fetches), weights, feeds, fetches
    )


def _fitted(given: Batch, reference: Reference, specs: Specs) -> Batch:
    """The user's inputs in their declared types."""
    wanted = [
        key for n, s in specs.items() for key in (n, *(lod_name(n, k) for k in range(s.lod_level)))
    ]
    if unknown := given.keys() - set(wanted):
        raise FeedError(
            f"the model has no input {listing(sorted(unknown))}", fix=f"give {listing(wanted)}"
        )
    if missing := [key for key in wanted if key not in given]:
        raise FeedError(
            f"the inputs lack {listing(missing)}",
            fix=f"add --input {missing[0]}=FILE.npy, or give none, to have all generated",
        )
    reference(given)
    block = reference.program.global_block()
    arrays = {name: conformed(block.var(name), to_torch(given[name])).numpy() for name in specs}
    return {
        key: array.astype(np.int64) for key, array in given.items() if key not in specs
    } | arrays


def _widened(specs: Specs, batch: Batch) -> Specs:
    """With the sizes open in which these inputs differ."""
    wide = dict(specs)
    for name in specs.keys() & batch.keys():
        spec, shape = specs[name], batch[name].shape
        fixed = spec.shape if spec.ndim == len(shape) else [None] * len(shape)
        wide[name] = spec.with_shape(
            a if a == b else None for a, b in zip(fixed, shape, strict=True)
        )
    return wide


def _described(batch: Batch) -> str:
    return ", ".join(f"`{name}` {x.dtype} {list(x.shape)}" for name, x in list(batch.items())[:4])


def _check(candidate: Candidate, reference: Reference, example: Example) -> str | None:
    """Raises if the results differ. If the export does not run at all, says so."""
    batch = example.inputs(0)
    try:
        difference = reference.difference(candidate(batch), example.results)
    except KernelError as error:
        return f"the export fails on {_described(batch)}, which the Executor takes: {error.cause}"
    for other in map(example.inputs, range(1, _SEEDS * reference.decides) if difference else ()):
        with contextlib.suppress(RefluidError):
            difference = difference and reference.difference(candidate(other), reference(other))
    if difference:
        raise KernelError(
            f"the export does not match the Executor: {difference}",
            details=[f"on {_described(batch)}", "nothing was written"],
            fix=_FIX,
        )
    return None


def _serialized(lowered: Lowered) -> bytes:
    if (size := sum(array.nbytes for array in lowered.weights.values())) > _LARGEST_FILE:
        raise UnsupportedError(
            f"the weights take {size / 2**30:.1f} GiB, but an ONNX file holds at most 2",
            fix="run the model with the predictor",
        )
    return lowered.embedded().SerializeToString()


def _admitted(examples: list[Example], specs: Specs) -> list[Example]:
    return [each for each in examples if _widened(specs, each.inputs(0)) == specs]


def _checked(
    lowering: Callable[[Specs], Lowered],
    specs: Specs,
    reference: Reference,
    examples: list[Example],
    first_is_given: bool,
) -> tuple[bytes, Exported]:
    """ONNX Runtime may refuse some generated inputs, such as images smaller than a window."""
    lowered = lowering(specs)
    content = _serialized(lowered)
    candidate = Candidate(content)
    outcomes = [_check(candidate, reference, each) for each in _admitted(examples, specs)]
    failures = list(filter(None, outcomes))
    if failures and (all(outcomes) or (first_is_given and outcomes[0])):
        raise KernelError(failures[0], details=["nothing was written"], fix=_FIX)
    return content, Exported(specs, list(lowered.outputs), outcomes.count(None), failures)


def export(model: Model, target: Path, given: Batch | None = None) -> Exported:
    """Write the model to `target`, unless its results differ from the Executor's."""
    if target.is_file() and identify(target) in (*GRAPHS, *LAYOUTS):
        raise FileError(
            f"{target} is one of a Paddle model's files", fix="write to a name that ends in .onnx"
        )
    reference, inputs = Reference(model), dict(given or {})
    lowering, block = _lowerer(model, reference), reference.program.global_block()
    specs = {name: block.var(name).spec for name in model.feed_names}
    specs = {n: s.with_lod_level(depth_in(inputs, n) or s.lod_level) for n, s in specs.items()}
    depths = lowering(specs).inputs
    specs = {name: spec.with_lod_level(depths[name]) for name, spec in specs.items()}
    probe = Probe(reference, specs)
    opened, examples = probe.open_sizes(), probe.examples
    if inputs:
        inputs = _fitted(inputs, reference, specs)
        examples.insert(0, Example(lambda seed: inputs, reference(inputs)))
        opened = _widened(opened, inputs)
    try:
        content, done = _checked(lowering, opened, reference, examples, bool(inputs))
    except (UnsupportedError, KernelError) as error:
        narrow = _widened(specs, inputs)
        if narrow == opened or not _admitted(examples, narrow):
            raise
        content, done = _checked(lowering, narrow, reference, examples, bool(inputs))
        done.notes.append(f"the declared sizes stay fixed, since with others {error.cause}")
    if not done.checks:
        done.notes.append(
            f"the result is unchecked: no generated input runs ({probe.failure}); give one with --input"
        )
    elif reference.is_random:
        done.notes.append(
            "the model draws random numbers, so only its results' shapes were checked"
        )
    save_file(target, content)
    return done
