"""From a slot file to samples, and from samples to a feed."""

import contextlib
import gzip
import io
import itertools
import math
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np

from refluid.errors import FeedError, FileError, UnsupportedError, listing
from refluid.launch.children import path_with_this_python
from refluid.values import LoDTensor, to_torch

Sample: TypeAlias = list[list[Any]]  # The values of each slot that is used.

_FORMAT = "for each variable of set_use_var in turn, a line has a count and then so many values"


class Slot(NamedTuple):
    name: str
    is_float: bool
    is_dense: bool
    is_used: bool
    shape: tuple[int, ...]


def _opened(path: str, stack: contextlib.ExitStack) -> IO[bytes]:
    if path.startswith(("hdfs:", "afs:")):
        raise UnsupportedError(
            f"cannot read `{path}`: refluid does not support HDFS",
            fix="copy the files to a local folder with `hadoop fs -get`",
        )
    if not path.endswith(".gz"):
        return stack.enter_context(open(path, "rb"))
    # A command needs a real file.
    plain = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    with gzip.open(path) as packed:
        shutil.copyfileobj(packed, plain)
    plain.seek(0)
    return plain


def _lines(path: str, command: str) -> Iterator[str]:
    """The file's lines, or those that the shell command writes when it is given the file."""
    with contextlib.ExitStack() as stack:
        try:
            stream = _opened(path, stack)
        except (OSError, EOFError) as error:
            reason = getattr(error, "strerror", None) or error
            raise FileError(f"cannot read the slot file `{path}`: {reason}") from None
        if command.strip() in ("", "cat"):
            yield from io.TextIOWrapper(stream, "utf-8-sig", "replace")
            return
        environment = {**os.environ, "PATH": path_with_this_python()}
        process = stack.enter_context(
            subprocess.Popen(
                command, shell=True, stdin=stream, stdout=subprocess.PIPE, env=environment
            )
        )
        stack.callback(process.kill)
        assert process.stdout is not None
        yield from io.TextIOWrapper(process.stdout, "utf-8-sig", "replace")
        if process.wait() != 0:
            raise FeedError(
                f"the pipe command `{command}` ended with exit code {process.returncode} on `{path}`",
                fix="see its own message above; it reads the file from its standard input",
            )


def _parse(words: list[str], slots: Sequence[Slot]) -> Sample:
    sample, position = [], 0
    for slot in slots:
        if position == len(words):
            raise ValueError(f"it ends before the slot `{slot.name}`")
        if not words[position].isdecimal():
            raise ValueError(f"the count of `{slot.name}` is {words[position]!r:.40}")
        start, position = position + 1, position + 1 + int(words[position])
        if position > len(words):
            raise ValueError(
                f"`{slot.name}` has {len(words) - start} values, but its count is {position - start}"
            )
        if slot.is_used:
            try:
                sample.append(list(map(float if slot.is_float else int, words[start:position])))
            except ValueError:
                kind = "numbers" if slot.is_float else "integers"
                found = " ".join(words[start:position])
                raise ValueError(f"`{slot.name}` takes {kind}, but has {found!r:.60}") from None
    return sample


def read_samples(
    path: str, command: str, slots: Sequence[Slot], labels: int = 0
) -> Iterator[Sample]:
    """The samples of a file. `labels` is how many slots of text come first, and are skipped."""
    slots = [*[Slot("ins_id", False, False, False, ())] * labels, *slots]
    for number, line in enumerate(_lines(path, command), 1):
        if words := line.split():
            try:
                sample = _parse(words, slots)
            except ValueError as error:
                where = f"`{path}`" if command == "cat" else f"what `{command}` makes of `{path}`"
                raise FeedError(
                    f"cannot read line {number} of {where}: {error}",
                    details=[f"the line: {line.strip()!r:.160}"],
                    fix=f"{_FORMAT}, in UTF-8 and separated by spaces",
                ) from None
            yield sample


def _tensor(column: Sequence[list[Any]], slot: Slot) -> LoDTensor:
    values, lengths = list(itertools.chain.from_iterable(column)), [len(row) for row in column]
    if slot.is_float:
        array = np.array(values, "float32")
    else:
        try:
            array = np.array(values, "int64")
        except OverflowError:  # Hashes use all 64 bits.
            array = np.array([value % 2**64 for value in values], "uint64").view("int64")
    shape = slot.shape if slot.is_dense and slot.shape else (-1, 1)
    row_size = math.prod(size for size in shape if size > 0)
    if len(values) % row_size or (-1 not in shape and len(values) != row_size):
        raise FeedError(
            f"`{slot.name}` is declared as {list(shape)}, but its samples have "
            f"{listing(sorted(set(lengths)))} values",
            fix="mend the file, or declare the variable with lod_level=1 if its length varies",
        )
    tensor = LoDTensor([lengths])
    tensor.data = to_torch(array.reshape(shape))
    if len(tensor.data) != len(values):  # Fluid keeps a LoD here too, one that does not fit.
        tensor.structure = None
    return tensor


def as_feed(samples: Sequence[Sample], slots: Sequence[Slot]) -> dict[str, LoDTensor]:
    used = [slot for slot in slots if slot.is_used]
    columns = zip(*samples, strict=True)
    return {slot.name: _tensor(column, slot) for slot, column in zip(used, columns, strict=True)}
