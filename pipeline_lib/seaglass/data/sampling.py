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
    """`sampled_rows` of cohorts. A small table of one partition is its own sample."""
    size, counts, sample = sampled_rows(
        cohorts.then(lambda cohort: (cohort.rows, Size.of(cohort), count(cohort))), most
    )
    if len(cohorts) == 1 and size.share(most) == 1:
        return size, counts, cohorts
    return size, counts, sample.then(lambda rows: Cohort.sorted(rows, size.subject, size.time))


def sampled_rows(
    table: Partitioned[tuple[pd.DataFrame, Size, T]], most: float
) -> tuple[Size, list[T], Partitioned[pd.DataFrame]]:
    """The whole size, what came with each partition, and one partition of about `most` cells.

    It reads the table once: each partition keeps a generous sample, which the total then trims.
    """
    half = max(len(table) // 2, 1)

    def survey(part: tuple[pd.DataFrame, Size, T]) -> tuple[pd.DataFrame, tuple[Size, T, float]]:
        rows, size, other = part
        # Enough, unless this partition is more than twice the usual size.
        share = Size.total([size] * half).share(most)
        return _rows_in(rows, size.subject, share), (size, other, share)

    def trimmed(frames: Iterator[pd.DataFrame]) -> pd.DataFrame:
        return pd.concat((_rows_in(f, size.subject, share) for f in frames), ignore_index=True)

    kept, found = table.then(survey).kept_with()
    sizes, others, shares = zip(*found, strict=True)
    size = Size.total(sizes)
    share = size.share(most)
    if share == 1 and len(table) == 1:
        return size, list(others), kept
    if min(shares) < share:
        kept = table.then(lambda part: _rows_in(part[0], size.subject, share)).kept()
    return size, list(others), kept.together().then(trimmed)


def _rows_in(rows: pd.DataFrame, subject: str, share: float) -> pd.DataFrame:
    return rows if share >= 1 else rows[in_sample(rows[subject], share)]
