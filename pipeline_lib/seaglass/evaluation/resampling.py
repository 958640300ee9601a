"""The bootstrap, as weights: a resample says how often each cluster of rows was drawn."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import ndtr, stdtrit

RESAMPLES = 400
LEAST_CLUSTERS = 5  # with fewer, the resamples say little about chance
MOST_CLUSTERS = 5_000
TAIL = 0.025
OVERLAPS_A_BLOCK = 3


@dataclass(frozen=True)
class Resamples:
    """Weights for a table's rows. The first column is the table itself, and the rest resamples."""

    clusters: NDArray  # (rows,)
    weights: NDArray  # (clusters, 1 + resamples)

    @classmethod
    def none(cls, rows: int) -> "Resamples":
        """The table alone, for scores without intervals."""
        return cls(np.zeros(rows, int), np.ones((1, 1)))

    @classmethod
    def of(cls, clusters: NDArray, seed: int = 0) -> "Resamples":
        """Draw whole clusters, which are numbered from 0, with replacement."""
        random, count = np.random.default_rng(seed), int(clusters.max()) + 1
        if count > MOST_CLUSTERS:
            # Random pools of independent clusters are independent too, and bound the weights' size.
            clusters, count = random.permutation(count)[clusters] % MOST_CLUSTERS, MOST_CLUSTERS
        drawn = random.multinomial(count, np.full(count, 1 / count), RESAMPLES)
        return cls(clusters, np.column_stack([np.ones(count), drawn.T]))

    def take(self, rows: NDArray) -> "Resamples":
        """The same draws, for some of the rows; none, if those lie in too few clusters."""
        some = replace(self, clusters=self.clusters[rows])
        return some if some.size >= LEAST_CLUSTERS else self.none(len(some.clusters))

    @cached_property
    def size(self) -> int:
        """How many clusters the rows lie in."""
        return int(np.count_nonzero(np.bincount(self.clusters)))

    def interval(self, values: NDArray) -> tuple[float, float, float]:
        """A score and its 95% interval, which is NaN if too many resamples leave it undefined."""
        value, resampled = float(values[0]), values[1:]
        if np.isnan(value) or not len(resampled) or np.isnan(resampled).mean() > TAIL:
            return value, np.nan, np.nan
        # Plain percentiles are too narrow for few clusters, so they widen as Student's t does.
        tail = ndtr(stdtrit(self.size - 1, TAIL) * (self.size / (self.size - 1)) ** 0.5)
        low, high = np.nanquantile(resampled, [tail, 1 - tail])
        return value, float(low), float(high)

    def mean(self, values: NDArray) -> NDArray:
        """The mean of a number for each row, in each resample."""
        sizes, sums = (np.bincount(self.clusters, v, len(self.weights)) for v in (None, values))
        return ratio(sums @ self.weights, sizes @ self.weights)

    def counts(self, rows: NDArray, bins: NDArray, size: int) -> sparse.csr_array:
        """(bins, clusters): how many of these rows each cluster has in each bin."""
        places = bins, self.clusters[rows]
        return sparse.csr_array((np.ones(len(bins)), places), (size, len(self.weights)))


def ratio(above: NDArray, below: NDArray) -> NDArray:
    """NaN where nothing is below."""
    return above / np.where(below > 0, below, np.nan)


def date_blocks(times: pd.Series, overlap: int = 1) -> NDArray:
    """Each row's block: n dates make √n runs, because neighbouring dates are alike.

    Labels that `overlap` for so many dates make fewer and longer ones, never shorter than that.
    """
    places, dates = pd.factorize(times, sort=True)
    apart = len(dates) // overlap
    most = max(apart // OVERLAPS_A_BLOCK, min(apart, LEAST_CLUSTERS), 1)
    return places * min(round(len(dates) ** 0.5), most) // len(dates)
