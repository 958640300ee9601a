"""Subjects that stand for a large table. Their ids choose them, however the table is cut."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.data.cohort import Cohort
from seaglass.data.partitions import Partitioned
from seaglass.io.levels import to_levels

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

    def share(self, most: int) -> float:
        """The share of the subjects that holds about `most` cells."""
        return min(1, max(most / max(self.cells, 1), LEAST_SUBJECTS / max(self.subjects, 1)))


def in_sample(ids: pd.Series, share: float) -> NDArray[np.bool_]:
    """Whether each of these subjects is among that share."""
    if share >= 1:
        return np.ones(len(ids), bool)
    codes, distinct = pd.factorize(ids, use_na_sentinel=False)
    names = to_levels(pd.Series(distinct)).fillna("").to_numpy(object)
    return (pd.util.hash_array(names) < share * 2**64)[codes]


def sample_of(cohorts: Partitioned[Cohort], size: Size, most: int) -> Partitioned[Cohort]:
    """One partition of about `most` cells. A small table of one partition is its own sample."""
    share = size.share(most)
    if share == 1 and len(cohorts) == 1:
        return cohorts
    chosen = cohorts.then(lambda each: each.where(in_sample(each.ids, share)[each.owners]).rows)
    return chosen.joined().then(lambda rows: Cohort.sorted(rows, size.subject, size.time))
