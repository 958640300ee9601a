"""A cohort's split in time: which clock it follows, and how far its labels look ahead."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.attribution.table.moments import shown
from seaglass.data.chains import Chains
from seaglass.data.cohort import Cohort
from seaglass.data.columns import Label
from seaglass.data.horizon import by_date, guess_overlap
from seaglass.data.periods import GAP, VALIDATION, Period, Timeline
from seaglass.errors import InputError
from seaglass.io.times import to_times
from seaglass.io.values import to_numbers
from seaglass.settings import InTime, ReadOptions, Split

LEAST_VALIDATION = 8  # labels; fewer would stop training at random


@dataclass(frozen=True)
class Backtest:
    """A cohort's rows on a timeline, and the periods that it is cut into."""

    timeline: Timeline
    series: NDArray[np.int64]
    """For each row, the series that its label belongs to: its subject's, or that of its windows."""
    periods: list[Period]
    ahead: str
    """How far the labels look ahead, in words."""

    @classmethod
    def of(
        cls,
        cohort: Cohort,
        label: Label,
        split: Split,
        timing: InTime,
        options: ReadOptions,
        chains: Chains | None = None,
    ) -> "Backtest":
        """It needs only the cohort's keys and labels."""
        cells = cohort.rows[label.name]
        y = pd.Series(label.encode(cells if label.classes else to_numbers(cells, options)))
        if label.by_subject:
            y = y.groupby(cohort.owners).transform("last")
        line = _timeline(cohort, label, y.notna().to_numpy(), options, chains)
        validation_share = split.validation_share * (1 - split.test_share)
        periods = line.periods(timing, validation_share, split.test_share, options)
        series = np.zeros_like(cohort.owners) if label.by_subject else cohort.owners
        series = chains.numbers[cohort.owners] if chains else series
        if spans := [span for span in (label.horizon, timing.embargo) if span is not None]:
            line = line.reaching(label.horizon, "horizon").reaching(timing.embargo)
            ahead = f"A label counts as known {', and at least '.join(spans)} after its row."
        else:
            line, steps = _with_guessed_reach(line, series, y.to_numpy(), periods[0].validation)
            ahead = (
                f"To judge by its autocorrelation, a label looks {steps:,} step{'s' * (steps > 1)} "
                "ahead. If that is wrong, give the true span as the embargo."
            )
        return cls(line, series, periods, ahead)

    @property
    def whole(self) -> Period:
        """The first period, with all the test dates."""
        return self.periods[0]._replace(end=len(self.timeline.dates))

    def folds(self, count: int, validation_share: float) -> list[Period]:
        """The rows make one block more than there are folds, and each but the first is tested."""
        ends = np.linspace(0, self.timeline.counted.sum(), count + 2)
        return [
            self.timeline.cut(start * (1 - validation_share), start, end)
            for start, end in pairwise(ends[1:])
        ]

    def parts(self, period: Period, followed: bool = False) -> NDArray[np.int8]:
        """Each row's part. If a test table has `followed`, no label may reach past the end."""
        line = self.timeline
        beyond = followed & (line.known >= len(line.dates))
        parts = line.parts(period)
        if (line.counted & ~beyond & (parts == VALIDATION)).sum() < LEAST_VALIDATION:
            parts = line.parts(period._replace(validation=period.test))
        parts[beyond] = GAP
        return parts

    def describe(self, parts: NDArray) -> str:
        """Where the test starts and what is left out, in words."""
        dates, test = self.timeline.dates, self.periods[0].test
        start = f"The test starts at {shown(dates.iloc[test])}. " if test < len(dates) else ""
        gaps = int((self.timeline.counted & (parts == GAP)).sum())
        left_out = f" Labels left out because they would overlap a later part: {gaps:,}."
        return start + self.ahead + left_out * bool(gaps)


def _timeline(
    cohort: Cohort, label: Label, labelled: NDArray, options: ReadOptions, chains: Chains | None
) -> Timeline:
    """A subject with one label goes whole, by its last time."""
    times = chains.times if chains else cohort.rows[cohort.time]
    if (times.take(cohort.last_rows) if label.by_subject else times).nunique() == 1:
        times = _times_in_names(cohort, options)
    line = Timeline.of(times)
    if not label.by_subject:
        return replace(line, counted=labelled)
    first, last = (line.at[rows][cohort.owners] for rows in (cohort.starts, cohort.last_rows))
    # No earlier label may reach into a window. Stays differ in length, and may well overlap.
    windows = chains or (times.dtype.kind == "M" and not np.ptp(cohort.lengths))
    counted = labelled & (cohort.steps == cohort.lengths[cohort.owners] - 1)
    return Timeline(line.dates, last, last, first - 1 if windows else last, counted)


def _times_in_names(cohort: Cohort, options: ReadOptions) -> pd.Series:
    """Windows whose rows count steps may be named after their dates."""
    with suppress(InputError):
        dates = to_times(cohort.ids, options)
        if dates.dtype.kind == "M" and not dates.hasnans:
            return dates.take(cohort.owners).reset_index(drop=True)
    raise InputError(
        f"Every subject ends at the same {cohort.time!r}, so time cannot split them. "
        "Use `split='subject'`, or give the later subjects as `test`."
    )


def _with_guessed_reach(
    line: Timeline, series: NDArray, y: NDArray, held_out_from: int
) -> tuple[Timeline, int]:
    """Only the training dates' labels have a say in how many steps that is."""
    labelled = ~np.isnan(y)
    labels, places = by_date(series[labelled], line.at[labelled], y[labelled])
    steps = guess_overlap(labels[labels["date"] < held_out_from])
    ahead = -labels.groupby("series")["date"].diff(-steps)
    usual = int(ahead.median()) if ahead.count() else steps
    known = line.at + usual
    known[labelled] = (labels["date"] + ahead.fillna(usual)).to_numpy(int)[places]
    return replace(line, known=known), steps
