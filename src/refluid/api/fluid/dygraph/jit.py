"""`paddle.fluid.dygraph.jit`."""

from refluid.io.models import read_model
from refluid.io.state import PathLike, as_path
from refluid.jit import (
    ProgramTranslator,
    TracedLayer,
    TranslatedLayer,
    declarative,
    dygraph_to_static_func,
    load,
    not_to_static,
    save,
    set_code_level,
    set_verbosity,
    to_static,
)

__all__ = [
    "ProgramTranslator",
    "StaticModelRunner",
    "TracedLayer",
    "TranslatedLayer",
    "declarative",
    "dygraph_to_static_func",
    "load",
    "not_to_static",
    "save",
    "set_code_level",
    "set_verbosity",
    "to_static",
]


class StaticModelRunner(TranslatedLayer):
    """Fluid 1.8's Layer for what `save_inference_model` wrote. As there, it starts out training."""

    def __init__(
        self,
        model_dir: PathLike,
        model_filename: str | None = None,
        params_filename: str | None = None,
    ) -> None:
        folder = as_path(model_dir, "model_dir")
        graph = folder / model_filename if model_filename else folder
        model = read_model(graph, folder / params_filename if params_filename else None)
        super().__init__(model)
        self.training = True
