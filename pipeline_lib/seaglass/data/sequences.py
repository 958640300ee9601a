"""Ragged sequences as a network takes them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from seaglass.data.stored_rows import StoredRows

Rows: TypeAlias = NDArray[np.float32] | StoredRows


def row_numbers(starts: NDArray, lengths: NDArray) -> NDArray:
    """The rows start, start + 1, ... of each run, one run after another."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


def pad(rows: NDArray | StoredRows, lengths: NDArray, fill: object = 0) -> NDArray:
    """(rows, ...) to (subjects, steps, ...), with `fill` after each subject's last row."""
    valid = np.arange(lengths.max(initial=0)) < lengths[:, None]
    padded = np.full(valid.shape + rows.shape[1:], fill, dtype=rows.dtype)
    padded[valid] = np.asarray(rows)
    return padded


@dataclass(frozen=True)
class Sequences:
    """Subjects' rows end to end, so that one long subject costs the others nothing."""

    x: Rows  # (rows, inputs)
    y: NDArray[np.float32]  # (rows,): class index or scaled value; NaN where unlabelled
    lengths: NDArray[np.int64]  # (subjects,)
    time: NDArray[np.float32] | None = None  # (rows,): since the subject's first row
    weight: NDArray[np.float32] | None = None  # (rows,): of the label, in training

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def ends(self) -> NDArray[np.int64]:
        """The row after each subject's last."""
        return np.cumsum(self.lengths)

    def rows_of(self, subjects: ArrayLike) -> NDArray[np.int64]:
        """The rows of these subjects, by position, in the order given."""
        chosen = np.asarray(subjects)
        return row_numbers((self.ends - self.lengths)[chosen], self.lengths[chosen])

    def take(self, subjects: ArrayLike) -> "Sequences":
        """These subjects, by position. Inputs that are on disk stay there."""
        rows = self.rows_of(subjects)
        return self.regrouped(rows, self.y[rows], self.lengths[np.asarray(subjects)])

    def regrouped(self, rows: NDArray, y: NDArray, lengths: NDArray) -> "Sequences":
        """These rows, with other labels, as sequences of these lengths."""
        time, weight = (None if each is None else each[rows] for each in (self.time, self.weight))
        return Sequences(self.x[rows], y, lengths, time, weight)

    def loaded(self) -> "Sequences":
        """With its inputs in memory."""
        return replace(self, x=np.asarray(self.x))

    def times(self) -> NDArray[np.float32]:
        """`time`, for a network that cannot do without it."""
        if self.time is None:
            raise ValueError("This network reads times, and these sequences have none.")
        return self.time

    def weights(self) -> NDArray[np.float32]:
        """`weight`, or 1 for every row."""
        return np.ones(len(self.y), np.float32) if self.weight is None else self.weight

    def padded(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """x (subjects, steps, inputs) padded with 0, and y (subjects, steps) padded with NaN."""
        return pad(self.x, self.lengths), pad(self.y, self.lengths, np.nan)
