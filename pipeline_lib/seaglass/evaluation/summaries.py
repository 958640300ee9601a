"""What a baseline knows at a row: running summaries of that row and its subject's earlier ones."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.data.cohort import Cohort
from seaglass.data.columns import Category, Feature

LEVELS = 8  # the commonest of a category
LAGS = (1, 6)  # steps over which a change is taken
LARGEST = 1e15  # its square still fits a float32


def summaries(cohort: Cohort, features: Sequence[Feature], rows: NDArray) -> NDArray[np.float32]:
    """(rows, summaries) for these rows of a cohort that a schema has read. NaN is not yet known."""
    wanted = np.zeros(len(cohort), bool)
    wanted[cohort.owners[rows]] = True
    kept = wanted[cohort.owners]
    cohort, rows = cohort.where(kept), (np.cumsum(kept) - 1)[rows]
    running = _Running(cohort, rows)
    columns = [running.steps, running.elapsed[rows]]
    for feature in features:
        columns += running.of(feature)
    return np.array(columns, np.float32).T


class _Running:
    def __init__(self, cohort: Cohort, rows: NDArray) -> None:
        self.cohort, self.rows, self.owners = cohort, rows, cohort.owners
        self.steps = cohort.steps[rows]
        times = cohort.rows[cohort.time]
        elapsed = times - times.array.take(cohort.starts[self.owners])
        elapsed = elapsed.dt.total_seconds() if elapsed.dtype.kind == "m" else elapsed
        self.elapsed = elapsed.to_numpy(float).clip(max=LARGEST)

    def of(self, feature: Feature) -> Iterator[NDArray]:
        for column in self._summaries(feature):
            yield column.astype(np.float32)

    def _summaries(self, feature: Feature) -> Iterator[NDArray]:
        cells, rows = self.cohort.rows[feature.name], self.rows
        measured = cells.notna().to_numpy()
        latest = self.cohort.latest(measured)

        def carried(values: NDArray, at: NDArray = rows) -> NDArray:
            return np.where(latest[at] >= 0, values[latest[at]], np.nan)

        def so_far(values: NDArray, how: str) -> NDArray:
            # Only measurements are scanned, since most cells of a clinical table are empty.
            found = np.zeros(len(values))
            found[measured] = pd.Series(values[measured]).groupby(self.owners[measured]).agg(how)
            return carried(found)

        count = so_far(np.ones(len(cells)), "cumsum")
        if feature.flagged:
            yield from (np.nan_to_num(count), self.elapsed[rows] - carried(self.elapsed))
        if isinstance(feature, Category):
            for level in feature.levels[:LEVELS]:
                is_level = (cells == level).to_numpy(float, na_value=0)
                yield carried(is_level)
                if not feature.static:
                    yield so_far(is_level, "cumsum") / count
            return
        values = cells.to_numpy(float, na_value=np.nan).clip(-LARGEST, LARGEST)
        yield (last := carried(values))
        if feature.static:
            return
        yield from (so_far(values, "cummin"), so_far(values, "cummax"))
        yield so_far(values, "cumsum") / count
        for lag in LAGS:
            yield last - carried(values, rows - np.minimum(self.steps, lag))
