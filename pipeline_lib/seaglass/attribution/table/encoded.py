"""Subjects of a raw table with their model inputs: the piece of work that a worker gets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from seaglass.data.cohort import Cohort
from seaglass.data.results import CARRIED, MEASURED, NEVER, UNKNOWN
from seaglass.models.encoding import Encoding


@dataclass(frozen=True)
class EncodedCohort:
    """A cohort with its inputs, and with the raw values that results show."""

    cohort: Cohort
    """Columns `subject`, `time` and, for each player's number n, its raw value `n`."""
    inputs: Encoding
    status: NDArray[np.int8]  # (rows, players that are not static)

    @classmethod
    def of(cls, cohort: Cohort, inputs: Encoding, groups: dict[str, list[int]]) -> "EncodedCohort":
        """`groups` lists each player's inputs, with the static players last."""
        rows = {"subject": cohort.rows[cohort.subject], "time": cohort.rows[cohort.time]}
        x, sequences = inputs.matrix(), inputs.width("x")
        timed = sum(columns[0] < sequences for columns in groups.values())
        status = np.full((len(cohort.rows), timed), UNKNOWN, np.int8)
        for player, columns in enumerate(groups.values()):
            source, *others = {inputs.sources[column] for column in columns}
            if others:  # a group of several columns has no one value
                rows[str(player)] = pd.Series(np.nan, cohort.rows.index)
            elif player < timed:
                shown = _as_seen(cohort, cohort.rows[source], x[:, columns])
                rows[str(player)], status[:, player] = shown
            else:
                rows[str(player)] = _constant(cohort, cohort.rows[source])
        table = pd.DataFrame(rows, copy=False)
        return cls(Cohort(table, "subject", "time", cohort.lengths), inputs, status)

    def take(self, subjects: ArrayLike) -> "EncodedCohort":
        """The subjects at these positions."""
        status = self.status[self.cohort.rows_of(subjects)]
        return EncodedCohort(self.cohort.take(subjects), self.inputs.take(subjects), status)

    def named(self, ids: Sequence[Any]) -> "EncodedCohort":
        """The subjects that have these ids."""
        return self.take(np.flatnonzero(self.cohort.ids.isin(ids)))

    def split(self, rows: int) -> Iterator[range]:
        """Runs of subjects that hold about `rows` rows, and at most four times that when padded."""
        first = total = longest = 0
        for subject, length in enumerate(self.cohort.lengths.tolist()):
            total, longest = total + length, max(longest, length)
            if subject > first and (total > rows or longest * (subject - first + 1) > 4 * rows):
                yield range(first, subject)
                first, total, longest = subject, length, length
        yield range(first, len(self.cohort))

    def arguments(self, steps: int | None, channels_first: bool) -> dict[str, Any]:
        """The arguments of `explain` that describe these subjects, padded to `steps`."""
        rows, lengths = self.cohort.rows, self.cohort.lengths
        valid = np.arange(steps or lengths.max()) < lengths[:, None]
        # Padding repeats the first row, and `explain` ignores it.
        row = np.where(valid, self.cohort.starts[:, None] + np.arange(valid.shape[1]), 0)
        static = 2 + self.status.shape[1]
        return self.inputs.padded(steps, channels_first) | {
            "ids": pd.Index(self.cohort.ids),
            "times": rows["time"].to_numpy()[row],
            "raw": rows.iloc[:, 2:static].to_numpy()[row],
            "static_raw": rows.iloc[self.cohort.starts, static:].to_numpy(),
            "status": self.status[row],
        }

    def to_frame(self) -> pd.DataFrame:
        """One frame, to store as a file for a worker."""
        status = pd.DataFrame(self.status).add_prefix("status ")
        return pd.concat([self.cohort.rows, status, self.inputs.to_frame()], axis="columns")

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> "EncodedCohort":
        """The inverse of `to_frame`."""
        status, inputs = frame.filter(regex="^status "), frame.filter(regex=r"^\[")
        cohort = Cohort.sorted(frame.drop(columns=[*status, *inputs]), "subject", "time")
        return cls(cohort, Encoding.from_frame(inputs, cohort.lengths), status.to_numpy())


def _constant(cohort: Cohort, cells: pd.Series) -> pd.Series:
    """On every row, the one value that its subject has in the column; if several, none."""
    cells = cells.astype(float if pd.api.types.is_numeric_dtype(cells) else "str")
    by_subject = cells.groupby(cohort.owners)
    return by_subject.transform("first").where(by_subject.transform("nunique") == 1)


def _as_seen(cohort: Cohort, cells: pd.Series, inputs: NDArray) -> tuple[pd.Series, NDArray]:
    """A column's raw values as the model saw them, and the status of each."""
    measured = cells.notna().to_numpy()
    latest = cohort.latest(measured)
    numeric = pd.api.types.is_numeric_dtype(cells)
    carried = measured | _carried(inputs, measured, latest, numeric)
    status = np.select([measured, carried, latest < 0], [MEASURED, CARRIED, NEVER], UNKNOWN)
    values = cells.astype(float if numeric else "str").array
    return pd.Series(values.take(np.where(carried, latest, -1), allow_fill=True)), status


def _carried(inputs: NDArray, measured: NDArray, latest: NDArray, numeric: bool) -> NDArray:
    """The rows whose inputs still hold the latest value: a user's preprocessing need not carry."""
    known, gaps = inputs[measured], ~measured & (latest >= 0)
    if not gaps.any():
        return gaps
    # A flag for missing cells is the same in all measured rows. What holds the value varies.
    varies = (known != known[0]).any(axis=0)
    if not varies.any():  # a number and its flag, or the indicators of one level and of others
        holds = (known[0] != 0) | (numeric and len(known[0]) <= 2)
        return gaps & (inputs == known[0])[:, holds].any(axis=1)
    values = inputs[:, varies]
    same = values == values[latest]
    # Indicators of levels hold a value together. Of other inputs, some may be rates or ages.
    indicator = np.isin(values[measured], (0, 1)).all(axis=0)
    kept = same[:, indicator].all(axis=1) & (indicator.all() | same[:, ~indicator].any(axis=1))
    # One filling for every gap equals the latest value only by chance.
    filled = (values[gaps] == values[gaps][0]).all() and not kept[gaps].all()
    return gaps & kept & (not filled)
