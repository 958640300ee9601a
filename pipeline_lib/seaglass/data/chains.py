"""Noticing subjects that are windows of one longer series, by the rows that they share."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array, csgraph

from seaglass.data.cohort import Cohort
from seaglass.data.sequences import row_numbers
from seaglass.data.training_table import TrainingTable
from seaglass.io.values import matching_columns

COLUMNS = 4  # by which rows are compared
FIRST_ROWS = 100_000  # that show which columns those are, and whether to look further
LEAST_LINKS, LEAST_BORNE_OUT = 5, 2 / 3
LONG, LARGE = 10, 0.2  # a chain's length in windows, and its share of the subjects


@dataclass(frozen=True)
class Chains:
    """Windows that overlap, directly or through others, make a chain."""

    numbers: NDArray[np.int64]
    """Each subject's chain."""
    times: pd.Series
    """Each row's time, which its copies have too: the table's, or else its place in the chain."""
    long: bool
    """Whether they are better cut in time than held out whole."""

    @classmethod
    def of(cls, table: TrainingTable, ignored: list[str]) -> "Chains | None":
        """None unless subjects share runs of rows. The `ignored` columns are not compared."""
        cohort = table.keys
        if not (names := table.cohorts.take([0]).only(lambda each: _telling(each, ignored))):
            return None
        hashes = table.gathered(lambda each: _hashes(each.rows[names]))
        first = cohort.lengths[: 1 + np.count_nonzero(cohort.last_rows < FIRST_ROWS)]
        if not _links(hashes[: first.sum()], first).size:
            return None
        if not (links := _links(hashes, cohort.lengths)).size:
            return None
        numbers, starts = _joined(cohort, links)
        extents = pd.Series(starts + cohort.lengths).groupby(numbers).max().to_numpy()
        times = cohort.rows[cohort.time]
        if not (times.array[links[0]] == times.array[links[1]]).all():
            # Chains of one length are taken to run side by side, as stocks do, and others in turn.
            ends = extents.max() if np.median(extents) > 0.9 * extents.max() else extents.cumsum()
            places = row_numbers(starts + (ends - extents)[numbers], cohort.lengths)
            times = pd.Series(places, name=f"{cohort.time}, counted on through the windows")
        large = np.bincount(numbers).max() > LARGE * len(cohort)
        return cls(numbers, times, bool(large or extents.max() > LONG * cohort.lengths.max()))

    def joining(self, units: NDArray) -> NDArray[np.int64]:
        """Each subject's unit, once those that share a chain are one."""
        count = len(units)
        graph = coo_array((np.ones(count), (units, count + self.numbers)), (2 * count, 2 * count))
        return csgraph.connected_components(graph, directed=False)[1][units].astype(np.int64)


def _telling(cohort: Cohort, ignored: list[str]) -> list[str]:
    """The columns of numbers that change in the most ways. A step or a static fact has one."""
    rows = cohort.rows.iloc[:FIRST_ROWS].select_dtypes("number")
    roles = [cohort.subject, cohort.time, *ignored]
    rows = rows.drop(columns=[c for name in roles for c in matching_columns(rows.columns, name)])
    ways = rows.astype(float).diff()[cohort.steps[:FIRST_ROWS] > 0].nunique().sort_index()
    return [str(name) for name in ways[ways > 2].nlargest(COLUMNS).index] if len(ways) else []


def _hashes(rows: pd.DataFrame) -> NDArray[np.uint64]:
    numbers = rows.apply(pd.to_numeric, errors="coerce").astype(float).fillna(np.inf)
    return pd.util.hash_pandas_object(numbers, index=False).to_numpy()


def _links(hashes: NDArray, lengths: NDArray) -> NDArray[np.int64]:
    """(2, links): rows of two subjects that are one row. None, if chance could explain them."""
    links = _links_by_stride(hashes, lengths)
    return links if links.size else _links_by_search(hashes, lengths)


def _links_by_stride(hashes: NDArray, lengths: NDArray) -> NDArray[np.int64]:
    """Most windows are numbered in order and a set stride apart. That links even flat stretches."""
    none = np.empty((2, 0), np.int64)
    if np.ptp(lengths) or (size := lengths[0]) < 2:
        return none
    windows = hashes.reshape(-1, size)
    earlier, later = windows[:-1], windows[1:]
    telling = earlier[:, -1] != later[:, -1]
    shared = 1 + (later[:, :-1] == earlier[:, -1:])[telling].sum(0).argmax()
    agree = (earlier[:, -shared:] == later[:, :shared]).all(1)
    starts = size * (1 + np.flatnonzero(agree))
    return np.array([starts, starts - shared]) if _beyond_chance(agree[telling]) else none


def _links_by_search(hashes: NDArray, lengths: NDArray) -> NDArray[np.int64]:
    """For windows in any order.

    Two rows in a row that recur elsewhere suggest a link. It is borne out if the two subjects,
    shifted to match there, agree on every row that they then have in common.
    """
    steps = row_numbers(np.zeros_like(lengths), lengths)
    left = lengths.repeat(lengths) - steps
    rows = np.flatnonzero((left[:-1] > 1) & (hashes[:-1] != hashes[1:]))
    rows = rows[np.lexsort((steps[rows], hashes[rows + 1], hashes[rows]))]
    a, b = rows[:-1], rows[1:]
    recurs = (hashes[a] == hashes[b]) & (hashes[a + 1] == hashes[b + 1])
    a, b = a[recurs], b[recurs]
    sums = np.concatenate([np.zeros(1, np.uint64), hashes.cumsum()])
    before, after = steps[a], np.minimum(left[a], left[b])
    agree = sums[a + after] - sums[a - before] == sums[b + after] - sums[b - before]
    borne_out = agree & (steps[a] < steps[b]) & (a - steps[a] != b - steps[b])
    return np.array([a, b])[:, borne_out & _beyond_chance(borne_out)]


def _beyond_chance(borne_out: NDArray) -> bool:
    return bool(borne_out.sum() >= max(LEAST_LINKS, LEAST_BORNE_OUT * len(borne_out)))


def _joined(cohort: Cohort, links: NDArray) -> tuple[NDArray, NDArray]:
    """Each subject's chain, and the place of its first row in that chain."""
    (later, earlier), steps = cohort.owners[links], cohort.steps[links]
    pairs = pd.DataFrame({"earlier": earlier, "later": later, "shift": steps[1] - steps[0]})
    shifts: dict[int, dict[int, int]] = defaultdict(dict)
    for one, other, shift in pairs.drop_duplicates().to_numpy().tolist():
        shifts[one][other], shifts[other][one] = shift, -shift
    firsts, starts = np.arange(len(cohort)), np.zeros(len(cohort), np.int64)
    for first in sorted(shifts):
        waiting = [first]
        while waiting:
            one = waiting.pop()
            for other, shift in shifts.pop(one, {}).items():
                if other in shifts and firsts[other] != first:
                    firsts[other], starts[other] = first, starts[one] + shift
                    waiting.append(other)
    earliest = pd.Series(starts).groupby(firsts).transform("min").to_numpy()
    return pd.factorize(firsts)[0], starts - earliest
