"""Subjects of a raw table with their model inputs: the piece of work that a worker gets."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from seaglass.data.cohort import Cohort
from seaglass.data.results import CARRIED, MEASURED, NEVER, UNKNOWN
from seaglass.data.sequences import pad
from seaglass.models.own import Inputs


@dataclass(frozen=True)
class Batch:
    cohort: Cohort
    """Columns `subject`, `time` and, for each player's number n, its raw value `n`."""
    x: NDArray  # (rows, inputs)
    status: NDArray[np.int8]  # (rows, players)

    @classmethod
    def of(cls, cohort: Cohort, inputs: Inputs, groups: dict[str, list[int]]) -> "Batch":
        rows = {"subject": cohort.rows[cohort.subject], "time": cohort.rows[cohort.time]}
        status = np.full((len(cohort.rows), len(groups)), UNKNOWN, np.int8)
        for player, columns in enumerate(groups.values()):
            source, *others = {inputs.sources[column] for column in columns}
            if others:  # a group of several columns has no one value
                rows[str(player)] = pd.Series(np.nan, cohort.rows.index)
            else:
                shown = _as_seen(cohort, cohort.rows[source], inputs.values[:, columns])
                rows[str(player)], status[:, player] = shown
        table = pd.DataFrame(rows, copy=False)
        return cls(Cohort(table, "subject", "time", cohort.lengths), inputs.values, status)

    def take(self, subjects: ArrayLike) -> "Batch":
        rows = self.cohort.rows_of(subjects)
        return Batch(self.cohort.take(subjects), self.x[rows], self.status[rows])

    def split(self, rows: int) -> Iterator[range]:
        """Runs of subjects that hold about `rows` rows, and at most four times that when padded."""
        first = total = longest = 0
        for subject, length in enumerate(self.cohort.lengths.tolist()):
            total, longest = total + length, max(longest, length)
            if subject > first and (total > rows or longest * (subject - first + 1) > 4 * rows):
                yield range(first, subject)
                first, total, longest = subject, length, length
        yield range(first, len(self.cohort))

    def arguments(self) -> dict[str, Any]:
        """The arguments of `explain` that describe these subjects."""
        rows, lengths = self.cohort.rows, self.cohort.lengths
        return {
            "x": pad(self.x, lengths),
            "lengths": lengths,
            "ids": pd.Index(self.cohort.ids),
            "times": rows["time"].to_numpy()[pad(np.arange(len(rows)), lengths)],
            "raw": pad(rows.iloc[:, 2:].to_numpy(), lengths),
            "status": pad(self.status, lengths),
        }

    def to_frame(self) -> pd.DataFrame:
        blocks = {"x": self.x, "status": self.status}
        frames = [pd.DataFrame(block).add_prefix(f"{name} ") for name, block in blocks.items()]
        return pd.concat([self.cohort.rows, *frames], axis="columns")

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> "Batch":
        x, status = frame.filter(like="x "), frame.filter(like="status ")
        rows = frame.drop(columns=[*x, *status])
        return cls(Cohort.sorted(rows, "subject", "time"), x.to_numpy(), status.to_numpy())


def _as_seen(cohort: Cohort, cells: pd.Series, inputs: NDArray) -> tuple[pd.Series, NDArray]:
    """A column's raw values as the model saw them, and the status of each."""
    measured = cells.notna().to_numpy()
    latest = cohort.latest(measured)
    # A user's preprocessing need not carry values forward. If it does, an input stays the same.
    carried = (latest >= 0) & (inputs == inputs[latest]).any(axis=1)
    status = np.select([measured, carried, latest < 0], [MEASURED, CARRIED, NEVER], UNKNOWN)
    numeric = pd.api.types.is_numeric_dtype(cells)
    values = cells.astype(float if numeric else "str").array
    return pd.Series(values.take(np.where(carried, latest, -1), allow_fill=True)), status
