"""Error types, source lines, and how a message is laid out."""

from refluid.errors.kinds import (
    ArgumentError,
    DeviceError,
    DTypeError,
    EnforceNotMet,
    EOFException,
    FeedError,
    FileError,
    KernelError,
    LoDError,
    MissingValueError,
    ProgramError,
    RangeError,
    RefluidError,
    RefluidWarning,
    ShapeError,
    UnsupportedError,
    WorkerError,
)
from refluid.errors.source import Source, user_source, warn
from refluid.errors.wording import listing, nearest

__all__ = [
    "ArgumentError",
    "DTypeError",
    "DeviceError",
    "EOFException",
    "EnforceNotMet",
    "FeedError",
    "FileError",
    "KernelError",
    "LoDError",
    "MissingValueError",
    "ProgramError",
    "RangeError",
    "RefluidError",
    "RefluidWarning",
    "ShapeError",
    "Source",
    "UnsupportedError",
    "WorkerError",
    "listing",
    "nearest",
    "user_source",
    "warn",
]
