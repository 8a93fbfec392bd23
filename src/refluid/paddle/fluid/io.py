"""`paddle.fluid.io`."""

from refluid.io.checkpoints import (
    get_parameter_value,
    get_parameter_value_by_name,
    load,
    load_program_state,
    save,
    set_program_state,
)
from refluid.io.inference import (
    append_fetch_ops,
    load_inference_model,
    prepend_feed_ops,
    save_inference_model,
)
from refluid.io.state import (
    get_program_parameter,
    get_program_persistable_vars,
    is_belong_to_optimizer,
    is_parameter,
    is_persistable,
)
from refluid.io.variables import (
    load_params,
    load_persistables,
    load_vars,
    save_params,
    save_persistables,
    save_vars,
)
from refluid.paddle._lazy import on_demand

__getattr__ = on_demand(
    __name__,
    {
        "refluid.paddle.reader": "*",
        "refluid.paddle.fluid.reader": "*",
        "refluid.paddle.fluid.dataloader": "*",
        "refluid.data.decorators": "batch",
    },
)
__all__ = [
    "append_fetch_ops",
    "get_parameter_value",
    "get_parameter_value_by_name",
    "get_program_parameter",
    "get_program_persistable_vars",
    "is_belong_to_optimizer",
    "is_parameter",
    "is_persistable",
    "load",
    "load_inference_model",
    "load_params",
    "load_persistables",
    "load_program_state",
    "load_vars",
    "prepend_feed_ops",
    "save",
    "save_inference_model",
    "save_params",
    "save_persistables",
    "save_vars",
    "set_program_state",
]
