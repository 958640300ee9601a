"""Choosing each subject's prediction by its time: the settings `at` and `since`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from seaglass.attribution.table.request import Request
from seaglass.data.cohort import Cohort
from seaglass.errors import InputError
from seaglass.io.dates import read_dates
from seaglass.io.values import to_numbers
from seaglass.settings import ReadOptions


@dataclass(frozen=True)
class Moments:
    """The steps that `at` and `since` choose."""

    steps: dict[str, NDArray]
    """`step` and `since`, as `explain` takes them, where a time was given."""
    kept: NDArray[np.bool_]
    """The subjects that have the rows that are needed."""
    question: str = ""
    """What is explained, as a sentence."""
    lacking: str = ""
    """What the other subjects lack."""

    @classmethod
    def of(cls, cohort: Cohort, request: Request, options: ReadOptions) -> "Moments":
        """Each subject's last row at or before each of the request's times."""
        if request.at is None and request.since is None:
            return cls({}, np.ones(len(cohort), bool))
        if request.step is not None:
            raise InputError("`step` does not go with `at` or `since`. Choose by time or by step.")
        times = cohort.rows[cohort.time]

        def last_steps(moment: Any) -> NDArray:
            return np.add.reduceat((times <= moment).to_numpy(int), cohort.starts) - 1

        at = None if request.at is None else read_moment(request.at, times, options, "at")
        step = cohort.lengths - 1 if at is None else last_steps(at)
        if request.since is None:
            row = f"row at or before {shown(at)}"
            question = f"Each subject is explained at its last {row}."
            return cls({"step": step}, step >= 0, question, f"no {row}")
        since = read_moment(request.since, times, options, "since")
        if at is not None and since >= at:
            raise InputError(f"`since` is {shown(since)}. It must come before `at`, {shown(at)}.")
        first = last_steps(since)
        end = "the last" if at is None else shown(at)
        return cls(
            {"step": step, "since": first},
            (first >= 0) & (first < step),
            f"This explains how each prediction changed from {shown(since)} to {end}"
            f"{' row' * (at is None)}, by the last row at or before each time.",
            f"no row at or before {shown(since)}, or none after it"
            + ("" if at is None else f" up to {end}"),
        )


def read_moment(text: str, times: pd.Series, options: ReadOptions, setting: str) -> Any:
    """A time as someone typed it, in a form that compares with these."""
    text, moment = text.strip(), None
    number = to_numbers(pd.Series([text], dtype="str"), options).item()
    if times.dtype.kind == "M":
        moment = _date(text, times, options, setting)
    elif times.dtype.kind == "m":  # a bare number would count as nanoseconds
        moment = pd.to_timedelta(text, errors="coerce") if pd.isna(number) else None
    elif times.dtype.kind in "iu" and text.isdecimal():
        moment = int(text)  # a float would round a count of nanoseconds
    elif times.dtype == np.float32:
        moment = np.float32(number)
    else:
        moment = number
    if pd.isna(moment):
        raise InputError(
            f"`{setting}` is {text!r}, which is not like the times in column {times.name!r}. "
            f"Write it as {shown(times.max())!r}."
        )
    return moment


def shown(moment: Any) -> str:
    """A time in its shortest form that `read_moment` takes."""
    if isinstance(moment, pd.Timestamp) and moment.tz is None:
        return str(moment).removesuffix(" 00:00:00")
    return str(moment).removesuffix(".0")


def _date(text: str, times: pd.Series, options: ReadOptions, setting: str) -> pd.Timestamp | None:
    def read(order: Any) -> pd.Timestamp | None:
        try:
            found = read_dates(pa.array([text]), ReadOptions(date_order=order), setting).iloc[0]
        except InputError:
            return None
        return found if isinstance(found, pd.Timestamp) else None  # not a time of day alone

    if (moment := read(options.date_order)) is None:
        if options.date_order is None and read("day-first") is not None:
            raise InputError(
                f"`{setting}` is {text!r}, which does not show which part is the day. "
                "Write it as 2020-01-31, or set `date_order`."
            )
        return None
    if (moment.tz is None) == (times.dt.tz is None):
        return moment
    # Times are read into UTC, so that zone need not be the one that the user's file shows.
    zone = options.zone or (None if str(times.dt.tz) == "UTC" else times.dt.tz)
    if zone is None:
        ours, theirs = ("no", "do") if moment.tz is None else ("a", "do not")
        remedy = "Add its offset, such as -05:00 or Z" if moment.tz is None else "Leave it out"
        raise InputError(
            f"`{setting}` states {ours} time zone, but the times in column {times.name!r} "
            f"{theirs}. {remedy}, or set `timezone`."
        )
    if moment.tz is not None:
        return moment.tz_convert(zone).tz_localize(None)
    if pd.isna(moment := moment.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")):
        raise InputError(
            f"`{setting}` is {text!r}, which {zone} skips or repeats when its clocks change. "
            "Add its offset, such as -05:00."
        )
    return moment
