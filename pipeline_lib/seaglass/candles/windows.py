"""Labelled windows of bars, as a long table in which each window is a subject."""

from datetime import datetime

import numpy as np
import pandas as pd

from seaglass.candles.patterns import NO_PATTERN, PATTERNS, PRICES, find_patterns

STEPS = 10
# A pause is a hole in the bars if it is longer than any holiday, and than this many usual ones.
HOLIDAY, USUAL_PAUSES = pd.Timedelta(days=10), 5


def label_windows(bars: pd.DataFrame) -> pd.DataFrame:
    """The windows of bars that end in a candlestick pattern, as a long table to train on.

    `bars` has the columns timestamp, open, high, low and close, as `read_bars` gives them. Bars
    that close at their open are left out. The result has a row for each bar of each window, and
    the columns window (the subject), step (the time), open, high, low, close and pattern (the
    label). A window is named after its last bar's time, no two windows share a bar, and none
    spans a hole in the bars.
    """
    return _timed_windows(bars).drop(columns="timestamp")


def split_windows(
    bars: pd.DataFrame, public_from: datetime, test_from: datetime
) -> dict[str, pd.DataFrame]:
    """All windows, and those that lie wholly in the private, public and test periods."""
    timed = _timed_windows(bars)
    windows = timed.drop(columns="timestamp")
    period = (timed.timestamp >= public_from).to_numpy(int) + (timed.timestamp >= test_from)
    by_window = period.to_numpy().reshape(-1, STEPS)
    whole = np.repeat(by_window[:, 0] == by_window[:, -1], STEPS)
    private, public, test = (
        windows[whole & (period == n)].reset_index(drop=True) for n in range(3)
    )
    return {
        "windows": windows,
        "private": private,
        "public": public.drop(columns="pattern"),
        "test": test,
    }


def _timed_windows(bars: pd.DataFrame) -> pd.DataFrame:
    bars = bars.loc[bars["open"] != bars["close"], ["timestamp", *PRICES]]
    bars = bars.sort_values("timestamp", kind="stable")
    found = find_patterns(bars)
    ends = _apart(np.flatnonzero((found != NO_PATTERN) & ~_spans_a_hole(bars.timestamp)))
    rows = (ends[:, None] + np.arange(1 - STEPS, 1)).ravel()
    windows = bars.iloc[rows].reset_index(drop=True)
    windows.insert(0, "window", _names(bars.timestamp.iloc[ends]).repeat(STEPS))
    windows.insert(1, "step", np.tile(np.arange(STEPS), len(ends)))
    return windows.assign(pattern=pd.Index(PATTERNS).take(found[ends]).repeat(STEPS))


def _spans_a_hole(times: pd.Series) -> np.ndarray:
    """For each bar, whether the window that it ends has a hole."""
    pauses = pd.to_datetime(times, utc=True).diff()
    holes = (pauses > HOLIDAY) & (pauses > USUAL_PAUSES * pauses.median())
    return (holes.cumsum().diff(STEPS - 1) > 0).to_numpy()


def _apart(ends: np.ndarray) -> np.ndarray:
    """Going forward, the ends of the windows that share no bar with the last one kept."""
    kept: list[int] = []
    for end in ends.tolist():
        if not kept or end - kept[-1] >= STEPS:
            kept.append(end)
    return np.array(kept, dtype=int)


def _names(times: pd.Series) -> pd.Index:
    """ISO 8601 in UTC, to the minute unless the bars are finer."""
    instants = pd.to_datetime(times, utc=True).dt.tz_localize(None).to_numpy()
    for unit in ("m", "s", "ms", "us", "ns"):
        rounded = instants.astype(f"datetime64[{unit}]")
        if (rounded == instants).all():
            break
    return pd.Index(np.datetime_as_string(rounded, timezone="UTC"), dtype="str")
