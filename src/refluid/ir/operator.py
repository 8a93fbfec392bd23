"""Operator: one step of a Block."""

import enum
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from refluid.errors import ProgramError, Source
from refluid.ir.desc import OpDesc
from refluid.ir.table import AnyOp, lookup

if TYPE_CHECKING:
    from refluid.ir.block import Block


class OpRole(enum.IntFlag):
    """What an operator is for. `clone(for_test=True)` drops those that only train."""

    Forward = 0
    Backward = 1
    Optimize = 2
    RPC = 4
    Dist = 8
    LRSched = 16
    Loss = 256


class Operator:
    """Slots hold variables' names, and attributes plain values or Blocks, all by Paddle's names."""

    def __init__(
        self,
        block: "Block",
        type: str,
        inputs: Mapping[str, Sequence[str]],
        outputs: Mapping[str, Sequence[str]],
        attrs: Mapping[str, Any],
        role: OpRole = OpRole.Forward,
        source: Source | None = None,
    ) -> None:
        self.block = block
        self.type = type
        self.inputs = {slot: list(names) for slot, names in inputs.items()}
        self.outputs = {slot: list(names) for slot, names in outputs.items()}
        self.attrs = dict(attrs)
        self.role = role
        self.source = source

    @property
    def definition(self) -> AnyOp:
        """The record of this operator's type."""
        return lookup(self.type)

    @property
    def sub_blocks(self) -> list["Block"]:
        """The blocks that it runs, if it is a loop or a branch."""
        kind = self.block.__class__
        if kind not in map(type, self.attrs.values()):  # Every pass asks this of every operator.
            return []
        return [value for value in self.attrs.values() if isinstance(value, kind)]

    @property
    def idx(self) -> int:
        """Its position in its block."""
        return self.block.ops.index(self)

    @property
    def desc(self) -> OpDesc:
        return OpDesc(self)

    def input(self, name: str) -> list[str]:
        """The names of the variables in an input slot."""
        return list(self.inputs.get(name, ()))

    def output(self, name: str) -> list[str]:
        """The names of the variables in an output slot."""
        return list(self.outputs.get(name, ()))

    @property
    def input_names(self) -> list[str]:
        """The names of the input slots."""
        return sorted(self.inputs)

    @property
    def output_names(self) -> list[str]:
        """The names of the output slots."""
        return sorted(self.outputs)

    @property
    def input_arg_names(self) -> list[str]:
        """The names of the variables in all input slots."""
        return [name for slot in sorted(self.inputs) for name in self.inputs[slot]]

    @property
    def output_arg_names(self) -> list[str]:
        """The names of the variables in all output slots."""
        return [name for slot in sorted(self.outputs) for name in self.outputs[slot]]

    @property
    def attr_names(self) -> list[str]:
        return list(self.all_attrs())

    def all_attrs(self) -> dict[str, Any]:
        """The attributes by name, with the role as `op_role`."""
        return {**self.attrs, "op_role": int(self.role)}

    def has_attr(self, name: str) -> bool:
        return name in self.all_attrs() or (name == "op_role_var" and bool(self._role_variables()))

    def attr(self, name: str) -> Any:
        """The value of an attribute, which must exist."""
        if not self.has_attr(name):
            raise ProgramError(f"this {self.type} operator has no attribute `{name}`")
        return self.all_attrs()[name] if name in self.all_attrs() else self._role_variables()

    def _role_variables(self) -> list[str]:
        """Fluid's `op_role_var`: each parameter that this differentiates or updates, and its gradient."""
        pairs = zip(
            self.input("Param") or self.input("X"),
            self.input("Grad") or self.output("Grads"),
            strict=False,
        )
        return [name for pair in pairs if self.block.resolve(pair[0]).persistable for name in pair]

    def _set_attr(self, name: str, val: Any) -> None:
        if name == "op_role":
            self.role = OpRole(int(val))
        else:
            self.attrs[name] = val
        self.block.program.touch()

    _update_desc_attr = _set_attr
    _block_attr = attr

    def _block_attr_id(self, name: str) -> int:
        block: Block = self.attr(name)
        return block.idx

    def _remove_attr(self, name: str) -> None:
        self.attrs.pop(name, None)
        self.block.program.touch()

    def _rename_input(self, old_name: str, new_name: str) -> None:
        self._rename(self.inputs, old_name, new_name)

    def _rename_output(self, old_name: str, new_name: str) -> None:
        self._rename(self.outputs, old_name, new_name)

    def _rename(self, slots: dict[str, list[str]], old_name: str, new_name: str) -> None:
        for names in slots.values():
            names[:] = [new_name if name == old_name else name for name in names]
        self.block.program.touch()

    def to_string(self, throw_on_error: bool = False) -> str:
        return str(self)

    def __repr__(self) -> str:
        def show(slots: dict[str, list[str]]) -> list[str]:
            return [
                f"{slot}={names[0] if len(names) == 1 else '[' + ', '.join(names) + ']'}"
                for slot, names in slots.items()
                if names
            ]

        attrs = [f"{name}={value!r:.60}" for name, value in self.attrs.items()]
        return f"{', '.join(show(self.outputs))} <- {self.type}({', '.join(show(self.inputs) + attrs)})"
