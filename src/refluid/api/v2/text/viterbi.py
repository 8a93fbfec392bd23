"""The best path through a linear-chain CRF."""

from refluid.build.support import stopped
from refluid.eager import Layer
from refluid.ir import Variable, emit_all
from refluid.ops.sequence import crf

__all__ = ["ViterbiDecoder", "viterbi_decode"]


def viterbi_decode(
    potentials: Variable,
    transition_params: Variable,
    lengths: Variable,
    include_bos_eos_tag: bool = True,
    name: str | None = None,
) -> tuple[Variable, ...]:
    """The tags y that make Σₜ potentials[t, yₜ] + transition_params[yₜ₋₁, yₜ] largest.

    Args:
        potentials: [batch, steps, tags].
        transition_params: [tags, tags].
        lengths: int64 of [batch].
        include_bos_eos_tag: the last tag starts each sequence, and the one before it ends it.

    Returns:
        That sum, [batch], and the tags, [batch, longest length], padded with zeros.
    """
    given = potentials, transition_params, lengths
    results = emit_all(
        crf.viterbi_decode, *given, include_bos_eos_tag=include_bos_eos_tag, name=name
    )
    return tuple(map(stopped, results))


class ViterbiDecoder(Layer):
    """`viterbi_decode` as a layer, with `transitions` of [tags, tags]."""

    def __init__(
        self, transitions: Variable, include_bos_eos_tag: bool = True, name: str | None = None
    ) -> None:
        super().__init__()
        self.transitions, self.include_bos_eos_tag, self.name = (
            transitions,
            include_bos_eos_tag,
            name,
        )

    def forward(self, potentials: Variable, lengths: Variable) -> tuple[Variable, ...]:
        return viterbi_decode(
            potentials, self.transitions, lengths, self.include_bos_eos_tag, self.name
        )
