"""What to say when a call, or an object, belongs to the other mode."""

from typing import TYPE_CHECKING, Literal, TypeAlias

from refluid.errors import ProgramError, Source, user_source
from refluid.ir.dialect import current_dialect

if TYPE_CHECKING:
    from refluid.ir.variable import Variable

Switch: TypeAlias = Literal["none", "imperative", "static", "guard ended"]

_latest: tuple[Switch, Source | None] = "none", None


def note_switch(switch: Switch, source: Source | None = None) -> None:
    """Remember how the script came to be in its mode, and at which line."""
    global _latest
    _latest = switch, source or user_source()


def _place(source: Source | None, verb: str) -> list[str]:
    return source.describe(verb) if source else []


def _static_mode() -> tuple[list[str], str]:
    """Why the script is in static mode, and how to get the other one."""
    switch, source = _latest
    if switch == "static":
        is_paddle_2 = current_dialect().starts_imperative
        enter = "paddle.disable_static()" if is_paddle_2 else "fluid.enable_dygraph()"
        return _place(source, "static mode was switched on"), f"call {enter} after that line"
    if switch == "guard ended":
        where = _place(source, "imperative mode ended with the block that starts")
        return where, "do this inside that `with` block"
    if switch == "imperative":  # A function is being traced, or a Program is built inside it.
        return [], "do this outside the code that builds the Program"
    return [], (
        "run a script for Paddle 2 with `refluid run --api 2`; "
        "otherwise use `with fluid.dygraph.guard():`"
    )


def imperative_only(what: str) -> ProgramError:
    """For a call that needs imperative mode, made in static mode."""
    details, fix = _static_mode()
    return ProgramError(
        f"{what} works only in imperative mode, and this script is in static mode",
        details=details,
        fix=fix,
    )


def has_no_value(variable: "Variable", method: str) -> ProgramError:
    """For a method of imperative tensors, called on a Program's variable."""
    made = _place(variable.source, "made")
    cause = f"`{method}()` needs a value, but `{variable.name}` belongs to a Program"
    fetch = "fetch it with Executor.run"
    if method in ("backward", "clear_gradient", "gradient"):
        fetch = "train with optimizer.minimize and Executor.run"
    if _latest[0] == "imperative":
        return ProgramError(cause, details=made, fix=f"{fetch}, or make it in imperative mode")
    details, fix = _static_mode()
    fix = fix.replace("do this", "make it")
    return ProgramError(
        cause, details=[*made, *details], fix=f"{fetch}; or, for imperative mode, {fix}"
    )


def made_in_static_mode(variable: "Variable") -> ProgramError:
    """For a Program's variable that an operator is given in imperative mode."""
    if variable.persistable:
        fix = (
            "make the layer after imperative mode begins: inside `with fluid.dygraph.guard():`, "
            "or after paddle.disable_static()"
        )
    elif variable.is_data:
        fix = (
            "call paddle.enable_static() first to build a Program, "
            "or make a tensor with paddle.to_tensor"
        )
    else:
        fix = (
            "compute it in imperative mode, or fetch it with Executor.run and use paddle.to_tensor"
        )
    return ProgramError(
        f"needs values, but `{variable.name}` belongs to a Program, and this is imperative mode",
        details=_place(variable.source, "made"),
        fix=fix,
    )


def made_in_imperative_mode(tensor: "Variable") -> ProgramError:
    """For an imperative tensor that an operator is given in static mode."""
    details, fix = _static_mode()
    instead = "make the layer in static mode" if tensor.persistable else "feed its numpy()"
    return ProgramError(
        f"is given `{tensor.name}`, a tensor of imperative mode, but this is static mode",
        details=details,
        fix=f"{fix}; or, to build a Program, {instead}",
    )
