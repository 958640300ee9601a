"""Splitting in time: cut dates, a gap for labels that look ahead, and walk-forward periods."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.attribution.table.moments import read_moment, shown
from seaglass.data.clock import span_for
from seaglass.errors import InputError
from seaglass.io.numbered_dates import as_dates
from seaglass.settings import InTime, ReadOptions

TRAIN, VALIDATION, TEST, GAP = range(4)
PARTS = ["train", "validation", "test", "gap"]
UNUSED = -1  # the part of rows that come after a period's test rows


class Period(NamedTuple):
    """The dates, by place, at which validation starts, the test starts, and the test is over."""

    validation: int
    test: int
    end: int


@dataclass(frozen=True)
class Timeline:
    """When each row is predicted and when its label is known, as places among the `dates`."""

    dates: pd.Series
    """The distinct times, in order."""
    at: NDArray[np.int64]
    known: NDArray[np.int64]
    """The first date on which the label is known. It may lie past the last."""
    clear: NDArray[np.int64]
    """The last date that a label of an earlier part may reach, to stay clear of this row."""
    counted: NDArray[np.bool_]
    """The rows that shares are taken of."""

    @classmethod
    def of(cls, times: pd.Series, reach: pd.Series | None = None) -> "Timeline":
        """`reach` is the last time that each row's label depends on; by default the row's own."""
        at, distinct = pd.factorize(times, sort=True)
        dates = pd.Series(distinct, name=times.name)
        known = at if reach is None else _places(dates, reach)
        return cls(dates, at, known, at, np.ones(len(at), bool))

    def reaching(self, span: str | None, setting: str = "embargo") -> "Timeline":
        """With every label known no sooner than this span after its row. The span may be 0."""
        if span is None or re.fullmatch(r"0+\.?0* *[a-z]*", span.strip().lower()):
            return self
        dates = pd.Series(as_dates(pd.Index(self.dates)), name=self.dates.name)
        dates = dates.astype("int64") if dates.dtype.kind in "iu" else dates  # or it may overflow
        later = _places(dates, dates + span_for(dates, span, setting))
        return replace(self, known=np.maximum(self.known, later[self.at]))

    @property
    def overlap(self) -> int:
        """How many dates with a label the usual label spans. At 1, no two overlap."""
        at, known = self.at[self.counted], self.known[self.counted]
        dates = np.unique(at)
        return max(int(np.median(dates.searchsorted(known) - dates.searchsorted(at))), 1)

    def periods(
        self,
        settings: InTime,
        validation_share: float,
        test_share: float,
        options: ReadOptions | None = None,
    ) -> list[Period]:
        """Each tests on its own dates, validates on those just before, and trains on the rest.

        Both shares are of all the counted rows. `split_at` takes their place.
        """
        total = self._before[-1]
        validated, tested = round(validation_share * total), round(test_share * total)
        if settings.split_at:
            validation, test = self._given(settings.split_at, options or ReadOptions())
            validated, tested = np.diff(self._before[[validation, test, -1]])
        starts = np.linspace(total - tested, total, settings.walk_forward + 1).astype(int)
        found = [self.cut(start - validated, start, end) for start, end in pairwise(starts)]
        if settings.split_at:
            found[0] = Period(validation, test, found[0].end)
        if len(found) > 1 and any(self._before[p.test] == self._before[p.end] for p in found):
            raise InputError(
                f"There are too few test dates for {len(found)} periods. Lower `walk_forward`, or "
                "hold out more with `test_share` or `split_at`."
            )
        return found

    def cut(self, *rows: float) -> Period:
        """The period whose three dates have, as nearly as can be, so many rows before them."""
        before = self._before
        return Period(
            *(len(self.dates) if n >= before[-1] else int(abs(before - n).argmin()) for n in rows)
        )

    def parts(self, period: Period) -> NDArray[np.int8]:
        """Each row's part. A label that reaches into a later part would give its events away."""
        parts = np.searchsorted(period, self.at, side="right").astype(np.int8)
        parts[self.at >= period.end] = UNUSED
        gap = np.zeros(len(parts), bool)
        for part in (TRAIN, VALIDATION):
            if (later := parts > part).any():
                gap |= (parts == part) & (self.known > self.clear[later].min())
        parts[gap] = GAP
        return parts

    @cached_property
    def _before(self) -> NDArray[np.int64]:
        """How many counted rows come before each date, and then how many there are."""
        return np.r_[0, np.bincount(self.at[self.counted], minlength=len(self.dates)).cumsum()]

    def _given(self, texts: tuple[str, str], options: ReadOptions) -> tuple[int, int]:
        first, second = (read_moment(text, self.dates, options, "split_at") for text in texts)
        if first >= second:
            raise InputError(
                "`split_at` takes the start of validation and then the start of the test, but "
                f"{shown(first)} is not before {shown(second)}."
            )
        validation, test = (int((self.dates < moment).sum()) for moment in (first, second))
        sizes = np.diff(self._before[[0, validation, test, -1]])
        if not sizes.all():
            ends = self.dates.iloc[np.sort(self.at[self.counted])[[0, -1]]]
            raise InputError(
                f"`split_at` leaves the {PARTS[sizes.argmin()]} part no label. Give two times "
                f"further apart, between {shown(ends.iloc[0])} and {shown(ends.iloc[1])}."
            )
        return validation, test


def _places(dates: pd.Series, moments: pd.Series) -> NDArray[np.int64]:
    """The first of the dates at or after each moment."""
    both = pd.concat([dates, moments], ignore_index=True)  # in the finer of their two types
    return np.asarray(both.iloc[: len(dates)].searchsorted(both.iloc[len(dates) :]))
