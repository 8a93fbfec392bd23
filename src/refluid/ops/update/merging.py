"""Which update operators have a form over many parameters, and what that form must be told."""

from collections.abc import Mapping
from typing import Any

from refluid.ir import AnyOp
from refluid.ops.update import adaptive, fused

MERGED: dict[str, AnyOp] = {
    "sgd": fused.merged_sgd,
    "momentum": fused.merged_momentum,
    "adagrad": fused.merged_adagrad,
    "adam": fused.merged_adam,
    "adamw": fused.merged_adam,
    "adamax": adaptive.merged_adamax,
    "adadelta": adaptive.merged_adadelta,
    "rmsprop": adaptive.merged_rmsprop,
    "lamb": adaptive.merged_lamb,
}


def split_settings(
    op_type: str, attrs: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, float]]:
    """The merged operator's attributes: those that all must share, and this parameter's own."""
    merged = MERGED[op_type].attributes
    is_decayed = attrs.get("regularization_method") == "l2_decay"
    own = {"regularization_coeff": attrs["regularization_coeff"] if is_decayed else 0.0}
    if "with_decay" in attrs:
        own["decoupled_coeff"] = attrs["coeff"] * attrs["with_decay"]
        own["lr_ratio"] = attrs["lr_ratio"]
    if op_type == "lamb":
        own["weight_decay"] = attrs["weight_decay"]
    return {name: attrs[name] for name in merged if name not in own and name in attrs}, own
