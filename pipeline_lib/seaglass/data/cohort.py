"""A long table, checked and put in order."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from seaglass import limits
from seaglass.data.sequences import row_numbers
from seaglass.errors import InputError
from seaglass.io.levels import to_levels
from seaglass.io.times import to_times
from seaglass.io.values import find_column
from seaglass.settings import ReadOptions


@dataclass(frozen=True)
class Cohort:
    """Rows sorted by subject, then by time; rows of one time keep the file's order."""

    rows: pd.DataFrame
    subject: str
    time: str
    lengths: NDArray[np.int64]
    groups: NDArray[np.int64] | None = None
    """Each subject's unit as a number, if a column names units."""

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        subject: str,
        time: str,
        options: ReadOptions | None = None,
        unit: str | None = None,
    ) -> "Cohort":
        """Check a long table, and put its rows in order of subject and time."""
        subject, time = find_column(table.columns, subject), find_column(table.columns, time)
        if subject == time:
            raise InputError(f"{subject!r} cannot be both the subject and the time; name two.")
        if table.empty:
            raise InputError(
                "The table has no rows. Give one with a row for each subject and time."
            )
        table = table.assign(
            **{time: to_times(table[time], options or ReadOptions(), table[subject])}
        )
        for name in (subject, time):
            if empty := int(table[name].isna().sum()):
                raise InputError(
                    f"Column {name!r} is empty in {empty:,} of {len(table):,} rows. "
                    "Every row needs a subject and a time: fill them in or remove those rows."
                )
        cohort = cls.sorted(table, subject, time)
        if cohort.lengths.max() > limits.STEPS:
            raise InputError(
                f"A subject has {cohort.lengths.max():,} rows, and the limit is {limits.STEPS:,}. "
                f"Check that {subject!r} names the subject, or split long series into parts."
            )
        return cohort.in_units(unit)

    @classmethod
    def sorted(cls, table: pd.DataFrame, subject: str, time: str) -> "Cohort":
        """Put in order, without checks, a table whose subjects and times are all present."""
        codes = pd.factorize(table[subject], sort=True)[0]
        order = np.lexsort((pd.factorize(table[time], sort=True)[0], codes))
        if (np.diff(order) < 0).any():
            table = table.take(order)
        return cls(table.reset_index(drop=True), subject, time, np.bincount(codes))

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def starts(self) -> NDArray[np.int64]:
        """Each subject's first row."""
        return np.cumsum(self.lengths) - self.lengths

    @property
    def last_rows(self) -> NDArray[np.int64]:
        """Each subject's last row."""
        return np.cumsum(self.lengths) - 1

    @property
    def ids(self) -> pd.Series:
        """Each subject's id, in order."""
        return self.rows[self.subject].take(self.starts).reset_index(drop=True)

    @property
    def units(self) -> NDArray[np.int64]:
        """Each subject's unit, numbered from 0. Without a column of units, each is its own."""
        return np.arange(len(self)) if self.groups is None else pd.factorize(self.groups)[0]

    @property
    def owners(self) -> NDArray[np.int64]:
        """Each row's subject, by position."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @property
    def steps(self) -> NDArray[np.int64]:
        """Each row's place within its subject's series, from 0."""
        return row_numbers(np.zeros_like(self.lengths), self.lengths)

    def rows_of(self, subjects: ArrayLike) -> NDArray[np.int64]:
        """The rows of the subjects at these places, one subject after another."""
        chosen = np.asarray(subjects)
        return row_numbers(self.starts[chosen], self.lengths[chosen])

    def take(self, subjects: ArrayLike) -> "Cohort":
        """The cohort of the subjects at these places."""
        rows = self.rows.take(self.rows_of(subjects)).reset_index(drop=True)
        chosen = np.asarray(subjects)
        groups = None if self.groups is None else self.groups[chosen]
        return replace(self, rows=rows, lengths=self.lengths[chosen], groups=groups)

    def is_constant(self, values: ArrayLike) -> NDArray[np.bool_]:
        """For each subject, whether all its rows of `values` are alike, in their gaps too."""
        columns = pd.DataFrame(values).items()
        codes = np.column_stack([pd.factorize(cells)[0] for _, cells in columns])
        as_first = (codes == codes[self.starts[self.owners]]).all(axis=1)
        return np.logical_and.reduceat(as_first, self.starts)

    def is_static(self, cells: pd.Series) -> bool:
        """Whether a column repeats one fact about each subject, as an age or a sex does.

        A test that was drawn once does not: it is missing from the subject's other rows.
        """
        repeated = cells.notna().to_numpy()[self.starts] & (self.lengths > 1)
        return bool(repeated.any() and self.is_constant(cells).all())

    def where(self, kept: NDArray[np.bool_]) -> "Cohort":
        """The cohort of these rows, without the subjects that have none."""
        lengths = np.bincount(self.owners[kept], minlength=len(self))
        rows = self.rows[kept].reset_index(drop=True)
        groups = None if self.groups is None else self.groups[lengths > 0]
        return replace(self, rows=rows, lengths=lengths[lengths > 0], groups=groups)

    def latest(self, present: NDArray[np.bool_]) -> NDArray[np.int64]:
        """For each row, its subject's latest row so far that is present; -1 before the first."""
        latest = np.maximum.accumulate(np.where(present, np.arange(len(present)), -1))
        return np.where(latest >= np.repeat(self.starts, self.lengths), latest, -1)

    def in_units(self, column: str | None) -> "Cohort":
        """With the units that this column names, if there is one."""
        if not column:
            return self
        names = to_levels(self.rows[find_column(self.rows.columns, column)]).groupby(self.owners)
        if (unclear := (names.nunique() != 1).to_numpy()).any():
            raise InputError(
                f"The subject {to_levels(self.ids)[unclear].iloc[0]!r} has no {column!r}, or "
                "several. Each subject must belong to one `unit`: correct that column."
            )
        return replace(self, groups=pd.factorize(names.first())[0])
