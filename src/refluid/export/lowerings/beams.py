"""Beam search. A step's LoD has the prefixes of each source, and the candidates of each prefix."""

import math

import numpy as np

from refluid.errors import LoDError
from refluid.export.arrays import TensorArray
from refluid.export.bodies import Values, repeat
from refluid.export.graph import Sym, constant, op, vector
from refluid.export.lowerings.reduce import best, order_of
from refluid.export.sequences import from_lengths, grid, longest, offsets_of, owners, tally
from refluid.export.support import (
    arange,
    as_matrix,
    concat,
    full,
    greatest,
    pad,
    places_of,
    reshape,
    total,
)
from refluid.export.table import lowers


@lowers()
def beam_search(
    pre_ids: Sym,
    pre_scores: Sym,
    ids: Sym | None,
    scores: Sym,
    *,
    level: int,
    beam_size: int,
    end_id: int,
    is_accumulated: bool,
) -> tuple[Sym, Sym, Sym]:
    offsets_of(scores, "scores")
    starts = scores.lod[level]
    for inner in scores.lod[level + 1 :]:
        starts = inner[starts]
    prefixes, totals = starts[-1:], as_matrix(scores, 1)[: starts[-1:]]
    finished = op.Equal(reshape(pre_ids, -1)[:prefixes], end_id)
    so_far, width = reshape(pre_scores, -1, 1)[:prefixes], totals.size(1)
    totals = op.Where(
        finished[:, None], so_far, totals if is_accumulated else so_far + op.Log(totals)
    )
    # A finished prefix offers its first column alone. Only what is no candidate is -inf.
    offered = op.Max(totals, float(np.finfo(totals.dtype).min))
    offered = op.Where(finished[:, None] & (arange(width) > 0), -math.inf, offered)
    rows = grid(starts, longest(starts, beam_size))[:, ::-1]  # Of equals, the later prefix wins.
    top, places = best(as_matrix(pad(offered, {0: (0, 1)}, -math.inf)[rows], 1), beam_size, 1)
    parents, real = op.GatherElements(rows, places // width, axis=1), top > -math.inf
    growing = (real & ~pad(finished.to(np.int32), {0: (0, 1)})[parents].to(bool)).to(np.int32)
    stays = places_of(reshape(real & greatest(growing, 1, keep=True).to(bool), -1))
    stays = stays[order_of(reshape(parents, -1)[stays])]
    parents, columns = reshape(parents, -1)[stays], reshape(places % width, -1)[stays]
    chosen, lod = parents * width + columns, (starts, from_lengths(tally(parents, prefixes)))
    words = columns if ids is None else reshape(ids.to(np.int64), -1)[chosen]
    words = op.Where(finished[parents], end_id, words)[:, None]
    return reshape(totals, -1, 1)[chosen].with_lod(*lod), words.with_lod(*lod), parents.to(np.int32)


def _trace_back(ids: TensorArray, count: Sym) -> tuple[Sym, Sym]:
    """Each sentence's row in every step joined end to end, -1 after its last; and its source."""

    def turn(values: Values) -> tuple[None, Values]:
        paths, rows, sources, first = values
        step = ids.read(ids.length - 1 - paths.size(1))
        parents, first = owners(step.lod[1]), first - step.lod[1][-1:]
        mine = owners(step.lod[0])[parents]
        ending = places_of(op.Equal(tally(sources, step.lod[0].size(0))[mine], 0))
        rows, sources = concat([rows, ending]), concat([sources, mine[ending]])
        paths = concat([(rows + first)[:, None], pad(paths, {0: (0, ending.size(0))}, -1)], 1)
        return None, [paths, parents[rows], sources, first]

    none = constant([], np.int64)
    paths, _, sources, _ = repeat(
        [full([0, 0], 0, np.int64), none, none, count], turn, times=ids.length
    )
    return paths, sources


@lowers(ignores="beam_size")
def beam_search_decode(ids: TensorArray, scores: TensorArray, *, end_id: int) -> list[Sym]:
    if len(ids.lists) != 3:
        raise LoDError(
            "needs a LoD of two levels on every step of <ids>",
            fix="declare the first ids and scores with lod_level=2",
        )
    words, totals = reshape(ids.joined(), -1), reshape(scores.joined(), -1)
    paths, sources = _trace_back(ids, vector([words.size(0)]))
    order = order_of(totals[greatest(paths, 1)], descending=True)
    paths = paths[order[order_of(sources[order])]]
    is_last = op.Equal(paths, greatest(paths, 1, keep=True))
    kept = (paths >= 0) & (~op.Equal(words[paths], end_id) | is_last)
    rows = reshape(paths, -1)[places_of(reshape(kept, -1))]
    counts = tally(sources, ids.read(0).lod[0].size(0) - 1), total(kept.to(np.int64), 1)
    return [x[rows].with_lod(*map(from_lengths, counts)) for x in (words, totals)]
