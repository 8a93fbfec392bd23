"""`paddle.fluid.proto.framework_pb2`: what scripts need to read a weight file's header by hand."""

from dataclasses import dataclass, field
from types import SimpleNamespace

from refluid import ir
from refluid.formats.schema import message

__all__ = ["VarType"]


@dataclass
class TensorDesc:
    """The element type and the shape of a stored tensor."""

    data_type: int = 0
    dims: list[int] = field(default_factory=list)

    def ParseFromString(self, serialized: bytes) -> int:
        parsed = message("Tensor")
        parsed.ParseFromString(serialized)
        self.data_type, self.dims = parsed.dtype, list(parsed.dims)
        return len(serialized)

    def SerializeToString(self) -> bytes:
        return bytes(message("Tensor", dtype=self.data_type, dims=self.dims).SerializeToString())


VarType = SimpleNamespace(**ir.VarType.__members__, TensorDesc=TensorDesc)
