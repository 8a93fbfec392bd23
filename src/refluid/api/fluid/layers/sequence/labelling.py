"""Sequence labelling: CRF and CTC, and how their results are scored."""

from collections.abc import Sequence

from refluid.api.fluid.layers.sequence.arrange import sequence_erase, sequence_unpad
from refluid.build.parameters import AttrLike, as_attr, weight
from refluid.build.support import layer_name
from refluid.build.tensor.indexing import topk
from refluid.build.tensor.shaping import squeeze
from refluid.errors import ArgumentError
from refluid.ir import Variable, default_main_program, emit, emit_all
from refluid.ops.sequence import crf, ctc, scoring

__all__ = [
    "chunk_eval",
    "crf_decoding",
    "ctc_greedy_decoder",
    "edit_distance",
    "linear_chain_crf",
]


def linear_chain_crf(
    input: Variable, label: Variable, param_attr: AttrLike = None, length: Variable | None = None
) -> Variable:
    """-log P(label), where a path scores the sum of its emissions and its learned transitions.

    Args:
        input: the emissions: sequences of [steps, tags], or with `length` [batch, steps, tags].
        label: int64, [steps, 1] or [batch, steps, 1].
        param_attr: for the transitions, [tags + 2, tags], whose first rows start and end a path.
        length: the length of each padded sequence.

    Returns:
        [sequences, 1].
    """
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


def ctc_greedy_decoder(
    input: Variable,
    blank: int,
    input_length: Variable | None = None,
    padding_value: int = 0,
    name: str | None = None,
) -> Variable | tuple[Variable, Variable]:
    """The likeliest class of each step, with repeats merged and blanks dropped.

    With `input_length`, `input` is [batch, steps, classes], and the result is padded labels and
    their lengths.
    """
    name, (_, best) = layer_name("ctc_greedy_decoder", name), topk(input, 1)
    path = best if input_length is None else squeeze(best, [2])
    labels, lengths = emit_all(
        ctc.ctc_align, path, input_length, blank=blank, padding_value=padding_value, name=name
    )
    return labels if input_length is None else (labels, lengths)


def edit_distance(
    input: Variable,
    label: Variable,
    normalized: bool = True,
    ignored_tokens: Sequence[int] | None = None,
    input_length: Variable | None = None,
    label_length: Variable | None = None,
) -> tuple[Variable, Variable]:
    """Levenshtein's distance of each pair, over the label's length if `normalized`, and their count."""
    name, pair = layer_name("edit_distance"), [input, label]
    lengths = [] if input_length is None or label_length is None else [input_length, label_length]
    if ignored_tokens is not None and len(ignored_tokens):
        if lengths:
            pair, lengths = list(map(sequence_unpad, pair, lengths)), []
        pair = [sequence_erase(tokens, ignored_tokens, name) for tokens in pair]
    distances, count = emit_all(
        scoring.edit_distance, *pair, *lengths, normalized=normalized, name=name
    )
    return distances, count


def chunk_eval(
    input: Variable,
    label: Variable,
    chunk_scheme: str,
    num_chunk_types: int,
    excluded_chunk_types: Sequence[int] | None = None,
    seq_length: Variable | None = None,
) -> tuple[Variable, ...]:
    """Precision, recall and F1 of chunks, then how many are predicted, labelled and right.

    `chunk_scheme` is "IOB", "IOE", "IOBES" or "plain".
    """
    scores = emit_all(
        scoring.chunk_eval,
        input,
        label,
        seq_length,
        num_chunk_types=num_chunk_types,
        chunk_scheme=chunk_scheme,
        excluded_chunk_types=excluded_chunk_types,
    )
    return tuple(scores)
