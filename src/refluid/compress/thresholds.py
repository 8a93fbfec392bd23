"""Choosing the magnitude beyond which a tensor's values are clipped, from samples of it."""

from collections.abc import Sequence

import numpy as np

from refluid.inference.batches import Array

BINS = 2048
_MSE_SHARES = np.arange(30, 100, 2) / 100


def kl_index(counts: Array, levels: int, least_share: float) -> int:
    """How many bins to keep, so that merging them into `levels` changes the distribution least.

    That is the least KL(P || Q), where P is the kept bins with the clipped ones added to the last,
    and Q spreads each level's count evenly over those of its bins that are in use.
    """
    counts = np.asarray(counts, np.float64)
    first = int((len(counts) - 1) * least_share)
    ends = [end for end in range(max(first, levels), len(counts)) if counts[end - 1]]

    def divergence(end: int) -> float:
        kept, starts = counts[:end], np.arange(levels) * (end // levels)
        used = kept > 0
        means = np.add.reduceat(kept, starts) / np.maximum(np.add.reduceat(used * 1, starts), 1)
        q = np.repeat(means, np.diff(starts, append=end))[used]
        p = kept[used]
        p[-1] += counts[end:].sum()
        return float(np.sum(p * np.log(p * q.sum() / (q * p.sum()))))

    if ends:
        return min(ends, key=divergence)
    return int(np.flatnonzero(counts[: first + 1]).max(initial=0)) or len(counts) - 1


class Histogram:
    """Counts of magnitudes, in equal bins from `low` to `high`."""

    def __init__(self, low: float, high: float, bins: int = BINS) -> None:
        self.low, self.high, self.counts = low, high, np.zeros(bins)

    def add(self, values: Array) -> None:
        if self.high > self.low:
            self.counts += np.histogram(np.abs(values), len(self.counts), (self.low, self.high))[0]

    def widen(self, high: float) -> None:
        """Reach up to `high`, taking each bin's count as spread evenly over it."""
        old, new = (np.linspace(self.low, end, len(self.counts) + 1) for end in (self.high, high))
        self.counts = np.diff(np.interp(new, old, np.cumsum([0, *self.counts])))
        self.high = high

    def _magnitude(self, index: float) -> float:
        return self.low + index * (self.high - self.low) / len(self.counts)

    def by_kl(self, levels: int, least_share: float) -> float:
        """The threshold that loses the least information: see `kl_index`."""
        return self._magnitude(kl_index(self.counts, levels, least_share) + 0.5)

    def by_share(self, share: float) -> float:
        """The magnitude that this share of the values keep within."""
        totals = np.cumsum(self.counts)
        return self._magnitude(int(np.argmax(totals >= share * totals[-1])) + 0.5)


def mean_peak(values: Array) -> float:
    """The mean, over a batch's samples, of each one's largest magnitude."""
    return float(np.abs(values).reshape(len(values), -1).max(1).mean())


def least_squared_error(values: Array, top: int) -> tuple[float, float]:
    """The least mean squared error of rounding, and the threshold that has it."""
    thresholds: Sequence[float] = (_MSE_SHARES * (np.abs(values).max() or 1e-8)).tolist()

    def error(threshold: float) -> float:
        rounded = np.round(values.clip(-threshold, threshold) * (top / threshold))
        return float(np.square(values - rounded * (threshold / top)).mean())

    return min((error(threshold), threshold) for threshold in thresholds)
