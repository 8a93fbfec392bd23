"""How a model is to be run."""

from dataclasses import dataclass, field

from refluid.values import CPUPlace, Place

AUTO, ONNXRUNTIME, EXECUTOR = ENGINES = ("auto", "onnxruntime", "executor")
TABLE_MB = 256


@dataclass(frozen=True)
class Options:
    engine: str = AUTO
    place: Place = field(default_factory=CPUPlace)
    threads: int | None = None  # None is as many as PyTorch uses.
    passes: tuple[str, ...] = ()
    table_mb: float = TABLE_MB
    debug: bool = False
    profile: bool = False
