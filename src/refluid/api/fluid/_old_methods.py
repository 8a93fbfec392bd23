"""Methods that Fluid called private, and that scripts call all the same."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from refluid.api.fluid import layers
from refluid.build.support import stopped
from refluid.errors import MissingValueError, ProgramError, ShapeError
from refluid.formats.graph import parse_program, serialize_program
from refluid.ir import Block, Dim, DTypeLike, Operator, OpRole, Program, Variable, VarType, as_list
from refluid.ir.dataflow import walk
from refluid.ir.variable import needs_value
from refluid.values import Scope, global_scope


class VarDesc:
    """A variable, seen through the methods of Fluid's C++ description of it."""

    def __init__(self, variable: Variable) -> None:
        self._variable = variable

    def _change(self, spec: Any) -> None:
        self._variable.spec = spec
        self._variable.block.program.touch()

    def __getattr__(self, name: str) -> Any:
        if name not in ("name", "dtype", "type", "lod_level", "persistable", "need_check_feed"):
            raise AttributeError(f"refluid has no `Variable.desc.{name}`")
        return lambda: getattr(self._variable, name)

    def shape(self) -> list[int]:
        return list(self._variable.shape)

    def set_shape(self, shape: Iterable[Dim]) -> None:
        self._change(self._variable.spec.with_shape(shape))

    def set_dtype(self, dtype: DTypeLike) -> None:
        self._change(self._variable.spec.with_dtype(dtype))

    def set_lod_level(self, lod_level: int) -> None:
        self._change(self._variable.spec.with_lod_level(lod_level))

    def set_type(self, kind: VarType) -> None:
        self._change(dataclasses.replace(self._variable.spec, kind=kind))

    def set_persistable(self, persistable: bool) -> None:
        self._variable.persistable = persistable

    def set_need_check_feed(self, need_check_feed: bool) -> None:
        self._variable.need_check_feed = need_check_feed


class OpDesc:
    """An operator, whose properties are methods here."""

    _PROPERTIES = "type input_names output_names input_arg_names output_arg_names attr_names"

    def __init__(self, op: Operator) -> None:
        self._op = op

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._op, name)
        return (lambda: found) if name in self._PROPERTIES.split() else found

    def set_input(self, slot: str, names: Sequence[str]) -> None:
        self._op.inputs[slot] = list(names)
        self._op.block.program.touch()

    def set_output(self, slot: str, names: Sequence[str]) -> None:
        self._op.outputs[slot] = list(names)
        self._op.block.program.touch()


class BlockDesc:
    def __init__(self, block: Block) -> None:
        self._block = block
        self.id, self.parent = block.idx, block.parent_idx

    def op_size(self) -> int:
        return len(self._block.ops)

    def op(self, index: int) -> OpDesc:
        return OpDesc(self._block.ops[index])

    def all_vars(self) -> list[VarDesc]:
        return [VarDesc(variable) for variable in self._block.vars.values()]

    def find_var(self, name: str | bytes) -> VarDesc | None:
        found = self._block.vars.get(name.decode() if isinstance(name, bytes) else name)
        return None if found is None else VarDesc(found)

    def has_var(self, name: str | bytes) -> bool:
        return self.find_var(name) is not None


class ProgramDesc:
    def __init__(self, program: Program) -> None:
        self._program = program

    def num_blocks(self) -> int:
        return self._program.num_blocks

    def block(self, index: int) -> BlockDesc:
        return BlockDesc(self._program.block(index))

    def flush(self) -> None:
        self._program.touch()

    def serialize_to_string(self) -> bytes:
        return serialize_program(self._program, complete=False)


def _parse_from_string(binary_str: bytes) -> Program:
    return parse_program(binary_str)


def _names(given: Any) -> list[str]:
    items = as_list(given)
    return [
        name
        for item in items
        for name in (
            item.output_arg_names
            if isinstance(item, Operator)
            else [str(getattr(item, "name", item))]
        )
    ]


def _lr_schedule_guard(program: Program, is_with_opt: bool = False) -> Any:
    return program.role_guard(OpRole.LRSched | (OpRole.Optimize if is_with_opt else OpRole.Forward))


def _inference_optimize(program: Program, prune_read_op: bool = True) -> Program:
    twin = program.copy(lambda op: not (prune_read_op and op.type == "read"))
    twin.set_test_mode()
    return twin


def _clone_variable(block: Block, var: Variable, force_persistable: bool = True) -> Variable:
    twin = var.copy_into(block)
    twin.persistable = force_persistable or var.persistable
    return twin


def _rename_var(block: Block, name: str, new_name: str) -> Variable:
    variable = block.var(name)
    if new_name != name and block.has_var(new_name):
        raise ProgramError(f"cannot rename `{name}`: the block has a `{new_name}` already")
    block.vars = {new_name if key == name else key: value for key, value in block.vars.items()}
    variable.name = new_name
    for op in walk(block.ops):
        op._rename_input(name, new_name)
        op._rename_output(name, new_name)
    return variable


def _remove_var(block: Block, name: str) -> None:
    del block.vars[block.var(name).name]
    block.program.touch()


def _remove_attr(op: Operator, name: str) -> None:
    op.attrs.pop(name, None)
    op.block.program.touch()


def _set_role(program: Program, role: int) -> None:
    program.role = OpRole(role)


@contextlib.contextmanager
def _optimized_guard(program: Program, param_and_grads: Any) -> Iterator[None]:
    with program.role_guard(OpRole.Optimize):
        yield


def _set_value(variable: Variable, value: Any, scope: Scope | None = None) -> None:
    found, values = (scope or global_scope()).find_var(variable.name), np.asarray(value)
    if found is None:
        raise MissingValueError(
            f"`{variable.name}` has no value to replace", fix="run the startup program first"
        )
    old = np.array(found.get_tensor())
    if values.shape != old.shape:
        raise ShapeError(
            f"`{variable.name}` has the shape {list(old.shape)}, not {list(values.shape)}"
        )
    found.get_tensor().set(values.astype(old.dtype))


_METHODS: dict[type, dict[str, Any]] = {
    Program: {
        "desc": property(ProgramDesc),
        "parse_from_string": staticmethod(_parse_from_string),
        "global_seed": lambda program, seed=0: setattr(program, "random_seed", seed),
        "_op_role": property(lambda program: program.role, _set_role),
        "_current_role": property(lambda program: program.role, _set_role),
        "_lr_schedule_guard": _lr_schedule_guard,
        "_optimized_guard": _optimized_guard,
        "_backward_role_guard": lambda program: program.role_guard(OpRole.Backward),
        "_prune": lambda program, targets: program.prune(_names(targets)),
        "_prune_with_input": lambda program, feeded_var_names, targets: program.prune(
            _names(targets), _names(feeded_var_names)
        ),
        "_inference_optimize": _inference_optimize,
        "_sync_with_cpp": Program.touch,
    },
    Block: {
        "desc": property(BlockDesc),
        "_var_recursive": Block.resolve,
        "_find_var_recursive": Block.find,
        "_clone_variable": _clone_variable,
        "_rename_var": _rename_var,
        "_remove_var": _remove_var,
        "_slice_ops": lambda block, start, end: block.ops[start:end],
        "_sync_with_cpp": lambda block: block.program.touch(),
    },
    Operator: {
        "desc": property(OpDesc),
        "_update_desc_attr": Operator._set_attr,
        "_remove_attr": _remove_attr,
        "_block_attr": Operator.attr,
        "_block_attr_id": lambda op, name: op.attr(name).idx,
    },
    Variable: {
        **{name: needs_value(name) for name in ("backward", "clear_gradient", "gradient", "numpy")},
        "detach": lambda variable: stopped(layers.assign(variable)),
        "set_value": _set_value,
        "desc": property(VarDesc),
        "_set_error_clip": lambda variable, error_clip: setattr(variable, "error_clip", error_clip),
    },
}

for _owner, _methods in _METHODS.items():
    for _name, _method in _methods.items():
        if _name not in vars(_owner):
            setattr(_owner, _name, _method)
