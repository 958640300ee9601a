"""What a column held in training, so that a later table can be compared with it."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.data.cohort import Cohort
from seaglass.settings import Settings

LEAST_SUBJECTS = 10  # fewer show no range, and a figure about them is a figure about each
SAMPLED_ROWS = 50_000  # enough to see a trend
PRICE_WORDS = {"open", "high", "low", "close", "price", "bid", "ask", "vwap"}


class Profile(Settings):
    """A column's training rows, in brief. It is saved with a model."""

    subjects: int
    """How many had a value."""
    empty_share: float
    measured: list[float]
    """The share of subjects with a value in their first 1, 2, 4, 8, ... rows."""
    range: tuple[float, float] | None = None
    """The 1st and 99th percentiles. None unless it holds numbers that stay in one range."""

    @classmethod
    def of(cls, cohort: Cohort, cells: pd.Series, ranged: bool) -> "Profile":
        """The profile of a column of this cohort. `ranged` says that its cells are numbers."""
        rows = np.flatnonzero(cells.notna())
        having, places = np.unique(cohort.owners[rows], return_index=True)
        first_steps = rows[places] - cohort.starts[having]
        spans = 2 ** np.arange(int(cohort.lengths.max()).bit_length())
        usual = None
        if ranged and len(having) >= LEAST_SUBJECTS and not grows(cohort, cells):
            usual = tuple(cells.quantile([0.01, 0.99]))
        return cls(
            subjects=len(having),
            empty_share=1 - len(rows) / len(cells),
            measured=[round((first_steps < span).sum() / len(cohort), 4) for span in spans],
            range=usual,
        )

    def chances(self, lengths: NDArray[np.int64]) -> NDArray[np.float64]:
        """The chance that a subject with so many rows has a value."""
        return np.take(self.measured, np.log2(lengths).astype(int), mode="clip")


def grows(cohort: Cohort, cells: pd.Series) -> bool:
    """Whether numbers leave any range as time passes, as a price or a running total does."""
    if PRICE_WORDS.intersection(words_of(str(cells.name))[-1:]):
        return True
    rows = np.flatnonzero(cells.notna())[:SAMPLED_ROWS]
    values, owners = cells.iloc[rows].rank().to_numpy(), cohort.owners[rows]
    if len(rows) < 2 or not values.std():
        return False
    times = cohort.rows[cohort.time].iloc[rows].rank().to_numpy()
    if times.std() and abs(np.corrcoef(values, times)[0, 1]) > 0.7:
        return True
    by_subject = pd.Series(values).groupby(owners)
    changes = np.diff(values)[np.diff(owners) == 0]
    changes = changes[changes != 0]
    if len(changes) >= LEAST_SUBJECTS:
        within = np.mean((values - by_subject.transform("mean")) ** 2)
        if abs(np.sign(changes).mean()) > 0.95 or np.mean(changes**2) < 0.1 * within:
            return True
    # Windows that were cut from one series, and numbered in order, each start near the last.
    levels = by_subject.mean().to_numpy()
    return bool(len(levels) >= 30 and np.mean(np.diff(levels) ** 2) < 0.3 * levels.var())


def words_of(name: str) -> list[str]:
    """The words of a column's name, in lower case: merchantID has merchant and id."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
