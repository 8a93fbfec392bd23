"""How a model is to be run."""

from dataclasses import dataclass, field

from refluid.values import CPUPlace, Place

ENGINES = ("auto", "onnxruntime", "executor")


@dataclass(frozen=True)
class Options:
    engine: str = "auto"
    place: Place = field(default_factory=CPUPlace)
    threads: int | None = None  # None leaves it to the engine: one for each core.
    passes: tuple[str, ...] = ()
    debug: bool = False
    profile: bool = False
