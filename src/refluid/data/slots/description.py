"""Which slots a file has. DataFeedDesc keeps that in protobuf's text format."""

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from refluid.errors import ArgumentError, FileError, listing

_SCHEMA = {
    "Slot": "name:string type:string is_dense:bool is_used:bool *shape:int32",
    "MultiSlotDesc": "*slots:Slot",
    "DataFeedDesc": "name:string batch_size:int32 multi_slot_desc:MultiSlotDesc pipe_command:string "
    "thread_num:int32 rank_offset:string pv_batch_size:int32",
}


@functools.cache
def _message_class() -> Any:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="slots.proto")
    for name, words in _SCHEMA.items():
        message = file.message_type.add(name=name)
        for number, word in enumerate(words.split(), 1):
            field, kind = word.lstrip("*").split(":")
            message.field.add(
                name=field,
                number=number,
                label=kinds.LABEL_REPEATED if word[0] == "*" else kinds.LABEL_OPTIONAL,
                type=getattr(kinds, f"TYPE_{kind.upper()}", kinds.TYPE_MESSAGE),
                type_name=f".{kind}" if kind in _SCHEMA else None,
            )
    pool: Any = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("DataFeedDesc"))


class Described:
    """Holds the description, which scripts also reach as `proto_desc`."""

    def __init__(self) -> None:
        self.proto_desc = _message_class()(pipe_command="cat")

    def set_batch_size(self, batch_size: int) -> None:
        if batch_size < 1:
            raise ArgumentError(f"batch_size must be 1 or more, but it is {batch_size}")
        self.proto_desc.batch_size = batch_size

    def desc(self) -> str:
        """The description, as text."""
        return text_format.MessageToString(self.proto_desc)


class DataFeedDesc(Described):
    """A description of slot files, read from a text file."""

    def __init__(self, proto_file: str) -> None:
        super().__init__()
        try:
            text_format.Merge(Path(proto_file).read_text("utf-8-sig"), self.proto_desc)
        except (OSError, UnicodeError, text_format.ParseError) as error:
            raise FileError(f"cannot read the description `{proto_file}`: {error}") from None

    def _switch_on(self, flag: str, names: Iterable[str]) -> None:
        slots = {slot.name: slot for slot in self.proto_desc.multi_slot_desc.slots}
        for name in names:
            if name not in slots:
                raise ArgumentError(f"there is no slot `{name}`, only {listing(slots)}")
            setattr(slots[name], flag, True)

    def set_dense_slots(self, dense_slots_name: Iterable[str]) -> None:
        """These slots have as many values in every sample."""
        self._switch_on("is_dense", dense_slots_name)

    def set_use_slots(self, use_slots_name: Iterable[str]) -> None:
        """These slots are fed. The others are skipped."""
        self._switch_on("is_used", use_slots_name)
