"""Weights from one layout to another, bit for bit."""

import os
from dataclasses import dataclass
from pathlib import Path

from refluid.errors import ArgumentError, FileError, listing
from refluid.formats.saving import save_file, save_files
from refluid.formats.snapshots import from_one_save
from refluid.formats.tensors import Stored
from refluid.formats.weights import Layout, Weights, file_content, read_weights, weight_files
from refluid.io.locating import find_checkpoint
from refluid.io.matching import match, name_tensors
from refluid.io.models import (
    find_graph,
    find_weights,
    graph_beside,
    graph_files,
    read_program,
    saved_variables,
)

_BY_ENDING = {
    ".npz": Layout.NPZ,
    ".safetensors": Layout.SAFETENSORS,
    ".pdparams": Layout.PICKLE,
    ".pdopt": Layout.PICKLE,
    ".pdiparams": Layout.COMBINED,
    "__params__": Layout.COMBINED,
    "params": Layout.COMBINED,
}
_BY_VARIABLE = (Layout.FOLDER, Layout.COMBINED)


@dataclass(frozen=True, slots=True)
class Conversion:
    count: int
    layout: Layout
    notes: list[str]


def _layout_for(target: Path) -> Layout:
    layout = _BY_ENDING.get(target.suffix.lower() or target.name)
    if layout is None and target.suffix and not os.path.isdir(target):
        raise ArgumentError(
            f"cannot tell a layout from the name {target.name}",
            fix=f"pass --to, with one of {', '.join(Layout)}",
        )
    return layout or Layout.FOLDER


def _named(weights: Weights, graph: Path | None, layout: Layout) -> dict[str, Stored]:
    if graph is not None:
        variables = saved_variables(read_program(graph))
        find = name_tensors if weights.layout == Layout.COMBINED else match
        return find(variables, weights, of_graph=True)
    if weights.layout == Layout.COMBINED:
        raise FileError(
            f"{weights.what} holds {len(weights.unnamed)} tensors, but not their names",
            fix="pass the graph that it was saved with: --model PATH",
        )
    # Programs look for variables' names, where a Layer's state dict has its attributes' paths.
    names = {key: name for name, key in weights.keys.items()} if layout in _BY_VARIABLE else {}
    return {names.get(key, key): tensor for key, tensor in weights.named.items()}


@from_one_save
def _read(
    source: Path, model: Path | None, layout: Layout
) -> tuple[Weights, Path | None, dict[str, Stored]]:
    """The weights as they are stored, the graph that names them, and the tensors to write."""
    graph = find_graph(model) if model else None
    if graph_files(source):
        own = find_graph(source)
        source, graph = find_weights(own, read_program(own)), graph or own
    else:
        source = find_checkpoint(source)
    weights = read_weights(source)
    if weights.layout == Layout.COMBINED:
        graph = graph or graph_beside(source)
    elif model is None and weights.layout != Layout.FOLDER:
        graph = None
    return weights, graph, _named(weights, graph, layout)


def convert(
    source: Path,
    target: Path,
    model: Path | None = None,
    layout: Layout | None = None,
    overwrite: bool = False,
) -> Conversion:
    """`source` is weights, or a whole model. `model` gives names, and picks and checks the tensors."""
    layout = layout or _layout_for(target)
    weights, graph, tensors = _read(source, model, layout)
    if not tensors:
        raise FileError(f"{source} holds no tensors")
    if layout not in _BY_VARIABLE and (ragged := [name for name, t in tensors.items() if t.lod]):
        raise FileError(
            f"{listing(ragged)} in {source} has a LoD, which the {layout} layout cannot hold",
            fix="convert to a folder or a combined file",
        )
    written = [target / name for name in tensors] if layout == Layout.FOLDER else [target]
    if not overwrite and (there := next(filter(os.path.lexists, written), None)):
        raise FileError(f"{there} exists already", fix="pass --force to replace it")
    if layout == Layout.FOLDER:
        save_files(target, weight_files(tensors, None))
    else:
        save_file(target, file_content(tensors, layout))
    unused = [key for key in weights.named if graph and key not in tensors and not weights.keys]
    notes = {
        f"left out {listing(weights.others)}: not tensors": weights.others,
        f"left out {listing(unused)}: not in the model": unused,
        "left out the table of variable names": weights.keys and layout not in _BY_VARIABLE,
        "this layout has no names: keep the graph with it": layout == Layout.COMBINED,
    }
    return Conversion(len(tensors), layout, [note for note, applies in notes.items() if applies])
