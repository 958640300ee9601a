"""Subjects of a raw table with their model inputs: the piece of work that a worker gets."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from seaglass.attribution.table.status import FED, as_seen, of_group
from seaglass.data.cohort import Cohort
from seaglass.data.results import CARRIED, UNKNOWN
from seaglass.models.encoding import Encoding


@dataclass(frozen=True)
class EncodedCohort:
    """A cohort with its inputs, and with the raw values that results show."""

    cohort: Cohort
    """Columns `subject`, `time` and, for each player's number n, its raw value `n`."""
    inputs: Encoding
    status: NDArray[np.int8]  # (rows, players that are not static)
    constant: NDArray[np.bool_]
    """(subjects, the same players): those that stand for one static fact, repeated on each row."""
    chosen: dict[str, NDArray]
    """Each subject's `step` and `since`, where a time chose them."""

    @classmethod
    def of(
        cls,
        cohort: Cohort,
        inputs: Encoding,
        groups: dict[str, list[int]],
        static: Collection[str],
        chosen: Mapping[str, NDArray],
    ) -> "EncodedCohort":
        """`groups` lists each player's inputs, with the static arguments' last.

        `static` names the columns that are static facts, wherever a subject's inputs agree.
        """
        rows = {"subject": cohort.rows[cohort.subject], "time": cohort.rows[cohort.time]}
        x, sequences, sources = inputs.matrix(), inputs.width("x"), np.array(inputs.sources)
        timed = sum(columns[0] < sequences for columns in groups.values())
        status = np.full((len(cohort.rows), timed), UNKNOWN, np.int8)
        constant = np.zeros((len(cohort), timed), bool)
        for player, group in enumerate(map(np.array, groups.values())):
            members = {name: group[sources[group] == name] for name in sources[group].tolist()}
            if player < timed:
                seen = [as_seen(cohort, cohort.rows[n], x[:, own]) for n, own in members.items()]
                shown, status[:, player] = seen[0][0], of_group([each for _, each in seen])
                if members.keys() <= set(static):
                    constant[:, player] = cohort.is_constant(x[:, group])
            else:
                shown = _one_value(cohort, cohort.rows[next(iter(members))])
            # A group of several columns has no one value.
            rows[str(player)] = shown if len(members) == 1 else pd.Series(np.nan, shown.index)
        table = Cohort(pd.DataFrame(rows, copy=False), "subject", "time", cohort.lengths)
        return cls(table, inputs, status, constant, dict(chosen))

    def take(self, subjects: ArrayLike) -> "EncodedCohort":
        """The subjects at these positions."""
        places = np.asarray(subjects)
        return EncodedCohort(
            self.cohort.take(places),
            self.inputs.take(places),
            self.status[self.cohort.rows_of(places)],
            self.constant[places],
            {name: steps[places] for name, steps in self.chosen.items()},
        )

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
            **self.chosen,
            "ids": pd.Index(self.cohort.ids),
            "times": rows["time"].to_numpy()[row],
            "raw": rows.iloc[:, 2:static].to_numpy()[row],
            "static_raw": rows.iloc[self.cohort.starts, static:].to_numpy(),
            "constant": self.constant,
            "status": np.where(self.status == FED, CARRIED, self.status)[row],
        }

    def to_frame(self) -> pd.DataFrame:
        """One frame, to store as a file for a worker."""
        owners = self.cohort.owners
        frames = [
            pd.DataFrame(self.status).add_prefix("status "),
            pd.DataFrame(self.constant[owners]).add_prefix("constant "),
            pd.DataFrame({name: steps[owners] for name, steps in self.chosen.items()}),
        ]
        return pd.concat([self.cohort.rows, *frames, self.inputs.to_frame()], axis="columns")

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> "EncodedCohort":
        """The inverse of `to_frame`."""
        cohort = Cohort.sorted(frame.filter(regex=r"^(subject|time|\d+)$"), "subject", "time")
        first_rows = frame.take(cohort.starts)
        return cls(
            cohort,
            Encoding.from_frame(frame.filter(regex=r"^\["), cohort.lengths),
            frame.filter(regex="^status ").to_numpy(),
            first_rows.filter(regex="^constant ").to_numpy(),
            {name: first_rows[name].to_numpy() for name in ("step", "since") if name in frame},
        )


def _one_value(cohort: Cohort, cells: pd.Series) -> pd.Series:
    """On every row, the one value that its subject has in the column; if several, none."""
    cells = cells.astype(float if pd.api.types.is_numeric_dtype(cells) else "str")
    by_subject = cells.groupby(cohort.owners)
    return by_subject.transform("first").where(by_subject.transform("nunique") == 1)
