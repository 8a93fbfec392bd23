"""The compiled loop that keeps the best candidates of each source."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from refluid.kernels.compiler.decorators import exact


@exact
def best_candidates(
    scores: NDArray[Any], finished: NDArray[np.bool_], starts: NDArray[np.int64], beam_size: int
) -> NDArray[np.int64]:
    """For each source, the flat indices of its best scores, best first; -1 fills what is left.

    A finished prefix offers its first column alone. Ties go as on Fluid: a later prefix beats an
    earlier one, and within one prefix a later candidate takes only the last place.
    """
    width = scores.shape[1]
    best = np.full((len(starts) - 1, beam_size), -1, np.int64)
    top = np.empty(beam_size, scores.dtype)
    for source in range(len(best)):
        indices, size = best[source], 0
        for prefix in range(starts[source], starts[source + 1]):
            for column in range(1 if finished[prefix] else width):
                score = scores[prefix, column]
                if size == beam_size and score < top[-1]:
                    continue
                size = min(size + 1, beam_size)
                at = size - 1
                while at and (
                    top[at - 1] < score
                    or (top[at - 1] == score and indices[at - 1] // width < prefix)
                ):
                    top[at], indices[at] = top[at - 1], indices[at - 1]
                    at -= 1
                top[at], indices[at] = score, prefix * width + column
    return best
