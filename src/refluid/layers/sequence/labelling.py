"""Sequence labelling: CRF and CTC, and how their results are scored."""

from refluid.errors import ArgumentError
from refluid.ir import Variable, default_main_program, emit
from refluid.layers.parameters import AttrLike, as_attr, weight
from refluid.layers.support import layer_name
from refluid.ops.sequence import crf, ctc

__all__ = ["crf_decoding", "linear_chain_crf", "warpctc"]


def linear_chain_crf(
    input: Variable, label: Variable, param_attr: AttrLike = None, length: Variable | None = None
) -> Variable:
    """Each sequence's negative log-likelihood. With `length`, `input` is [batch, steps, tags]."""
    name, tags = layer_name("linear_chain_crf"), input.shape[-1]
    transition = weight(name, param_attr, [tags + 2, tags], input.dtype)
    return emit(crf.linear_chain_crf, input, transition, label, length, name=name)


def crf_decoding(
    input: Variable,
    param_attr: AttrLike,
    label: Variable | None = None,
    length: Variable | None = None,
) -> Variable:
    """The likeliest tags under the transitions that `param_attr` names.

    With `label`, 1 where a tag is right and 0 elsewhere.
    """
    transition = param_attr
    if not isinstance(transition, Variable):
        name = as_attr(param_attr).name
        transition = default_main_program().global_block().find(name or "")
        if transition is None:
            raise ArgumentError(
                f"crf_decoding needs a CRF's transitions, but no parameter is called {name!r}",
                fix="give linear_chain_crf, or create_parameter with shape [tags + 2, tags], "
                "the same named ParamAttr first",
            )
    return emit(crf.crf_decoding, input, transition, label, length)


def warpctc(
    input: Variable,
    label: Variable,
    blank: int = 0,
    norm_by_times: bool = False,
    input_length: Variable | None = None,
    label_length: Variable | None = None,
    *,
    use_cudnn: bool = False,
) -> Variable:
    """The CTC loss of each sequence, from logits. With lengths, `input` is [steps, batch, classes].

    `norm_by_times` divides the gradient, but not the loss, by the number of steps.
    """
    lengths = () if input_length is None or label_length is None else (input_length, label_length)
    return emit(ctc.warpctc, input, label, *lengths, blank=blank, norm_by_times=norm_by_times)
