"""Subjects that stand for a large table. Their ids choose them, however the table is cut."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.data.cohort import Cohort
from seaglass.data.partitions import Partitioned
from seaglass.io.levels import to_levels

T = TypeVar("T")
TRAINING_CELLS = 40_000_000  # from which a model's statistics and its baselines are taken
LEAST_SUBJECTS = 100  # or a few long series would be left out altogether


class Size(NamedTuple):
    """How large a cohort is, and the names of its keys."""

    subjects: int
    rows: int
    cells: int
    subject: str = ""
    time: str = ""

    @classmethod
    def of(cls, cohort: Cohort) -> "Size":
        """Of one partition."""
        return cls(len(cohort), len(cohort.rows), cohort.rows.size, cohort.subject, cohort.time)

    @classmethod
    def total(cls, sizes: Sequence["Size"]) -> "Size":
        """Of all the partitions."""
        subjects, rows, cells = np.sum([size[:3] for size in sizes], axis=0).tolist()
        return sizes[0]._replace(subjects=subjects, rows=rows, cells=cells)

    def share(self, most: float) -> float:
        """The share of the subjects that holds about `most` cells."""
        return min(1, max(most / max(self.cells, 1), LEAST_SUBJECTS / max(self.subjects, 1)))


def in_sample(ids: pd.Series, share: float) -> NDArray[np.bool_]:
    """Whether each of these subjects is among that share."""
    if share >= 1:
        return np.ones(len(ids), bool)
    return id_hashes(ids) < share * 2**64


def id_hashes(ids: pd.Series) -> NDArray[np.uint64]:
    """A hash of each id's name, so that 1 and 1.0 have the same."""
    codes, distinct = pd.factorize(ids, use_na_sentinel=False)
    return pd.util.hash_array(to_levels(pd.Series(distinct)).fillna("").to_numpy(object))[codes]


def counted_and_sampled(
    cohorts: Partitioned[Cohort], count: Callable[[Cohort], T], most: float
) -> tuple[Size, list[T], Partitioned[Cohort]]:
    """The whole size, each partition's count, and one partition of about `most` cells.

    It reads the table once: each partition keeps a generous sample, which the total then trims.
    A small table of one partition is its own sample.
    """

    half = max(len(cohorts) // 2, 1)

    def survey(cohort: Cohort) -> tuple[pd.DataFrame, tuple[Size, T, float]]:
        size = Size.of(cohort)
        # Enough, unless this partition is more than twice the usual size.
        share = Size.total([size] * half).share(most)
        return _rows_in(cohort.rows, size.subject, share), (size, count(cohort), share)

    def trimmed(frames: Iterator[pd.DataFrame]) -> Cohort:
        rows = pd.concat(_rows_in(each, size.subject, share) for each in frames)
        return Cohort.sorted(rows, size.subject, size.time)

    kept, found = cohorts.then(survey).kept_with()
    sizes, counts, shares = zip(*found, strict=True)
    size = Size.total(sizes)
    share = size.share(most)
    if share == 1 and len(cohorts) == 1:
        return size, list(counts), cohorts
    if min(shares) < share:
        kept = cohorts.then(lambda each: _rows_in(each.rows, size.subject, share)).kept()
    return size, list(counts), kept.together().then(trimmed)


def _rows_in(rows: pd.DataFrame, subject: str, share: float) -> pd.DataFrame:
    return rows if share >= 1 else rows[in_sample(rows[subject], share)]
