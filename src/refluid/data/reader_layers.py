"""`fluid.layers.py_reader` and its kin: readers that are variables of a Program."""

from collections.abc import Sequence

from refluid.data.batch_queue import BatchQueue
from refluid.data.generator_loader import Source
from refluid.data.workers import Reader
from refluid.errors import ArgumentError, FeedError
from refluid.ir import (
    Dim,
    DTypeLike,
    Program,
    Spec,
    Variable,
    VarType,
    default_main_program,
    unique_name,
)
from refluid.values import Place


class ReaderVariable(Variable):
    """Give it a source, `start` it, run the program until EOFException, and `reset` it."""

    def __init__(
        self, capacity: int, fields: Sequence[Variable], name: str | None, buffered: bool
    ) -> None:
        plain = f"{name}_reader" if name else unique_name.generate("create_py_reader")
        double = f"{name}_double_buffer" if name else unique_name.generate("double_buffer")
        block = default_main_program().current_block()
        super().__init__(block, VarType.READER, double if buffered else plain, stop_gradient=True)
        self.fields = fields
        self.queue = BatchQueue(capacity)
        self._batches: Source | None = None

    def decorate_tensor_provider(self, reader: Reader) -> None:
        """Read from a function that gives an array for each field."""
        self._batches = Source(reader, self.fields, gives_samples=False)

    def decorate_paddle_reader(self, reader: Reader) -> None:
        """Read from a function that gives lists of samples."""
        self._batches = Source(reader, self.fields, gives_samples=True)

    decorate_batch_generator = decorate_tensor_provider
    decorate_sample_list_generator = decorate_paddle_reader

    def start(self) -> None:
        if self._batches is None:
            raise FeedError(
                f"the reader `{self.name}` has nothing to read from",
                fix="call decorate_paddle_reader or decorate_tensor_provider before start",
            )
        self.queue.start(self._batches)

    def reset(self) -> None:
        self.queue.reset()


def py_reader(
    capacity: int,
    shapes: Sequence[Sequence[Dim]],
    dtypes: Sequence[DTypeLike],
    lod_levels: Sequence[int] | None = None,
    name: str | None = None,
    use_double_buffer: bool = True,
) -> ReaderVariable:
    """A reader that a thread fills with up to `capacity` batches. `read_file` gives its variables."""
    levels = [0] * len(shapes) if lod_levels is None else lod_levels
    if len(shapes) > len(dtypes) or len(shapes) > len(levels):
        raise ArgumentError(
            f"py_reader is given {len(shapes)} shapes, {len(dtypes)} dtypes and {len(levels)} lod_levels",
            fix="give one of each for every field",
        )
    scratch = Program().global_block()
    specs = [Spec.of(*field) for field in zip(shapes, dtypes, levels, strict=False)]
    fields = [Variable(scratch, name=f"field {i}", spec=spec) for i, spec in enumerate(specs)]
    return ReaderVariable(capacity, fields, name, use_double_buffer)


def create_py_reader_by_data(
    capacity: int,
    feed_list: Sequence[Variable],
    name: str | None = None,
    use_double_buffer: bool = True,
) -> ReaderVariable:
    """A `py_reader` whose fields are like the variables in `feed_list`."""
    return ReaderVariable(capacity, list(feed_list), name, use_double_buffer)


def _require(reader: object, caller: str) -> ReaderVariable:
    if not isinstance(reader, ReaderVariable):
        raise ArgumentError(f"{caller} needs what py_reader gives, not a {type(reader).__name__}")
    return reader


def double_buffer(
    reader: ReaderVariable, place: Place | None = None, name: str | None = None
) -> ReaderVariable:
    """The same reader: every reader reads ahead already."""
    return _require(reader, "double_buffer")


def read_file(reader: ReaderVariable) -> Variable | list[Variable]:
    """The variables that hold the reader's next batch in each run."""
    block, layer = default_main_program().current_block(), unique_name.generate("read_file")
    variables = [
        Variable(block, name=unique_name.generate(f"{layer}.tmp"), spec=f.spec, stop_gradient=True)
        for f in _require(reader, "read_file").fields
    ]
    reader.queue.append_read(variables)
    return variables[0] if len(variables) == 1 else variables
