"""StaticRNN and DynamicRNN: the user builds one step, and it runs for every step of the input."""

import contextlib
from collections.abc import Iterator, Sequence

from refluid.build import math, tensor
from refluid.build.control import arrays, blocks
from refluid.build.control.loops import While
from refluid.build.support import layer_name
from refluid.errors import ArgumentError, ProgramError, ShapeError
from refluid.ir import Block, DTypeLike, Spec, Variable, VarType, emit, emit_all, unique_name
from refluid.ops.control import blocks as ops

__all__ = ["DynamicRNN", "StaticRNN"]


class _Recurrence:
    """The memories and outputs of a step, and the checks on the order of calls."""

    _guard: str

    def __init__(self) -> None:
        self.outputs: list[Variable] = []
        self._body: Block | None = None
        self._complete = False
        self._memories: dict[str, Variable] = {}  # Where each one's first value is, by its name.
        self._updates: dict[str, Variable] = {}

    def _open(self, method: str) -> Block:
        return blocks.require_open(self._body, f"{type(self).__name__}.{method}", self._guard)

    @contextlib.contextmanager
    def _before_loop(self, method: str, *variables: Variable) -> Iterator[None]:
        """Layers append before the loop, and can use `variables` there."""
        body = self._open(method)
        for variable in variables:
            blocks.hoist(blocks.require_variable(variable, f"what {method} is given"), body)
        with blocks.outside(body):
            yield

    @contextlib.contextmanager
    def _building(self, body: Block) -> Iterator[None]:
        if self._complete or self._body is not None:
            raise ProgramError(f"a {type(self).__name__} has one block", fix="make another")
        self._body = body
        yield
        for name in self._memories.keys() - self._updates.keys():
            made = body.var(name).source
            raise ProgramError(
                f"a memory of this {type(self).__name__} is never given its next value",
                details=made.describe("made") if made else (),
                fix="call rnn.update_memory(memory, next_value) in the block",
            )
        self._body, self._complete = None, True

    def _update(self, memory: Variable, value: Variable) -> None:
        self._open("update_memory")
        if blocks.require_variable(memory, "a memory").name not in self._memories:
            raise ArgumentError(
                f"`{memory.name}` is not a memory of this {type(self).__name__}",
                fix="pass what rnn.memory gave first, and its next value second",
            )
        self._updates[memory.name] = blocks.require_variable(value, "a memory's next value")

    def __call__(self, *args: object, **kwargs: object) -> Variable | list[Variable]:
        """The output of all steps, or a list if there are several."""
        if not self._complete:
            raise ProgramError(
                f"the outputs of a {type(self).__name__} exist only after its block",
                fix=f"call rnn() after `with {self._guard}:`",
            )
        return self.outputs[0] if len(self.outputs) == 1 else self.outputs


class StaticRNN(_Recurrence):
    """Steps along the first axis of padded inputs, whose shape is [steps, batch, ...]."""

    _guard = "rnn.step()"

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.seq_len: int | None = None
        self._name = layer_name("static_rnn", name)
        self._inputs: dict[str, Variable] = {}

    def _copy(self, value: Variable) -> Variable:
        return emit(ops.rnn_memory_helper, value, name=self._name)

    @contextlib.contextmanager
    def step(self) -> Iterator[None]:
        with blocks.sub_block() as body:
            with self._building(body):
                yield
            states = [self._copy(self._updates[name]).name for name in self._memories]
        if not self._inputs:
            raise ProgramError("a StaticRNN needs an input to step through", fix="call step_input")
        emit_all(
            ops.recurrent,
            list(self._inputs.values()),
            list(self._memories.values()),
            blocks.outer_inputs(body),
            sub_block=body,
            ex_states=list(self._memories),
            states=states,
            has_states=bool(states),
            into={"outputs": self.outputs, "step_scopes": blocks.step_scopes()},
        )

    def step_input(self, x: Variable) -> Variable:
        """One step of `x`."""
        with self._before_loop("step_input", x):
            whole = self._inputs[x.name] = blocks.current_block().resolve(x)
        steps = whole.spec.shape[0] if whole.ndim else None
        if None not in (steps, self.seq_len) and steps != self.seq_len:
            raise ShapeError(
                f"`{x.name}` has {steps} steps, but an earlier input has {self.seq_len}",
                fix="put time on the first axis of every step input: [steps, batch, ...]",
            )
        self.seq_len = self.seq_len or steps
        return blocks.new_variable(Spec(whole.spec.shape[1:], whole.dtype), x.name)

    def memory(
        self,
        init: Variable | None = None,
        shape: Sequence[int] | None = None,
        batch_ref: Variable | None = None,
        init_value: float = 0.0,
        init_batch_dim_idx: int = 0,
        ref_batch_dim_idx: int = 1,
    ) -> Variable:
        """A value that passes from step to step. It starts as `init`, or else as `init_value` in
        the given `shape`, with the batch size of the whole of `batch_ref`.
        """
        if init is None:
            if shape is None or batch_ref is None:
                raise ArgumentError("StaticRNN.memory needs `init`, or `shape` and `batch_ref`")
            with self._before_loop("memory", batch_ref):
                init = tensor.fill_constant_batch_size_like(
                    batch_ref,
                    shape,
                    batch_ref.dtype,
                    init_value,
                    ref_batch_dim_idx,
                    init_batch_dim_idx,
                )
        with self._before_loop("memory", init):
            first = blocks.current_block().resolve(init)
        memory = blocks.new_variable(first.spec, unique_name.generate(f"{self._name}@mem"))
        self._memories[memory.name] = first
        return memory

    def update_memory(self, mem: Variable, var: Variable) -> None:
        """Make `var` the value of `mem` in the next step."""
        self._update(mem, var)

    def step_output(self, o: Variable) -> None:
        """Have the steps' values of `o` stacked into an output."""
        self._open("step_output")
        step = self._copy(o)
        with self._before_loop("step_output"):
            spec = Spec((self.seq_len, *step.spec.shape), step.dtype)
            self.outputs.append(blocks.new_variable(spec, step.name))

    def output(self, *outputs: Variable) -> None:
        for output in outputs:
            self.step_output(output)


class DynamicRNN(_Recurrence):
    """Steps through sequences of different lengths, longest first, dropping each as it ends."""

    _guard = "rnn.block()"
    step_idx: Variable
    cond: Variable
    max_seq_len: Variable

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.lod_rank_table: Variable | None = None
        self._inputs: list[Variable] = []
        self._results: list[Variable] = []

    def _table(self, what: str) -> Variable:
        if self.lod_rank_table is None:
            raise ProgramError(
                f"{what} needs to know the sequences that this DynamicRNN steps through",
                fix="call rnn.step_input first",
            )
        return self.lod_rank_table

    @contextlib.contextmanager
    def block(self) -> Iterator[None]:
        self.step_idx = tensor.fill_constant([1], "int64", 0)
        self.cond = blocks.new_variable(Spec((1,), VarType.BOOL))
        with While(self.cond).block():
            with self._building(blocks.current_block()):
                yield
            table = self._table("the block")
            math.increment(self.step_idx)
            for name, history in self._memories.items():
                arrays.array_write(self._updates[name], self.step_idx, history)
            math.less_than(self.step_idx, self.max_seq_len, cond=self.cond)
        self.outputs = [arrays.array_to_lod_tensor(steps, table) for steps in self._results]

    def step_input(self, x: Variable, level: int = 0) -> Variable:
        """One step of each sequence of `x` that is still running."""
        with self._before_loop("step_input", x):
            if self.lod_rank_table is None:
                self.lod_rank_table = arrays.lod_rank_table(x, level)
                self.max_seq_len = arrays.max_sequence_len(self.lod_rank_table)
                math.less_than(self.step_idx, self.max_seq_len, cond=self.cond)
            self._inputs.append(arrays.lod_tensor_to_array(x, self.lod_rank_table))
        return arrays.array_read(self._inputs[-1], self.step_idx)

    def static_input(self, x: Variable) -> Variable:
        """The whole sequence of `x`, or its one row, for each sequence that is still running."""
        with self._before_loop("static_input", x):
            table = self._table("static_input")
            ranked = arrays.reorder_lod_tensor_by_rank(x, table)
        return arrays.shrink_memory(ranked, self.step_idx, table)

    def memory(
        self,
        init: Variable | None = None,
        shape: Sequence[int] | None = None,
        value: float = 0.0,
        need_reorder: bool = False,
        dtype: DTypeLike = "float32",
    ) -> Variable:
        """A value that passes from step to step. It starts as `init`, or else as `value` in rows
        of the given `shape`. Pass `need_reorder` if the rows of `init` are in the batch's order.
        """
        with self._before_loop("memory", *([] if init is None else [init])):
            table = self._table("memory")
            if init is None:
                if shape is None:
                    raise ArgumentError("DynamicRNN.memory needs `init` or `shape`")
                first_step = arrays.array_read(self._inputs[0], self.step_idx)
                init = tensor.fill_constant_batch_size_like(first_step, [-1, *shape], dtype, value)
            elif need_reorder:
                init = arrays.reorder_lod_tensor_by_rank(init, table)
            history = arrays.array_write(init, self.step_idx)
        memory = arrays.shrink_memory(
            arrays.array_read(history, self.step_idx), self.step_idx, table
        )
        self._memories[memory.name] = history
        return memory

    def update_memory(self, ex_mem: Variable, new_mem: Variable) -> None:
        """Make `new_mem` the value of `ex_mem` in the next step."""
        self._update(ex_mem, new_mem)

    def output(self, *outputs: Variable) -> None:
        """Have the steps' values joined into sequences like those of the first step input."""
        for output in outputs:
            with self._before_loop("output"):
                steps = arrays.create_array(blocks.require_variable(output, "an output").dtype)
            self._results.append(arrays.array_write(output, self.step_idx, steps))
