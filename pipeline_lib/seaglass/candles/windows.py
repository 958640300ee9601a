"""Labelled windows of bars, as a long table in which each window is a subject."""

from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from seaglass.candles.ahead import DIRECTIONS, direction, volatility
from seaglass.candles.options import Windowing
from seaglass.candles.patterns import NO_PATTERN, PATTERNS, PRICES, find_patterns
from seaglass.settings import settings_from

CLASSES = {"pattern": PATTERNS, "direction": DIRECTIONS}  # any other label is a quantity
FROM_AHEAD = {"direction": direction, "volatility": volatility}
# A pause is a hole in the bars if it is longer than any holiday, and than this many usual ones.
HOLIDAY, USUAL_PAUSES = pd.Timedelta(days=10), 5


def label_windows(bars: pd.DataFrame, **settings: Any) -> pd.DataFrame:
    """Labelled windows of bars, as a long table to train on.

    Args:
        bars: The columns timestamp, open, high, low and close, as `read_bars` gives them.
        label: "pattern", the default, keeps the windows that end in a candlestick pattern, and
            leaves out bars that close at their open. "direction" is whether the close is "up" or
            "down" after the bars ahead, and "volatility" is the root of the sum of their squared
            log returns.
        window: The bars in a window (10).
        ahead: The bars after a window that give its direction or volatility. By default `window`.

    Returns:
        A row for each bar of each window, and the columns window (the subject), step (the time),
        open, high, low, close and the label, named after `label`. A window is named after its last
        bar's time. With its bars ahead it shares no bar with another, and spans no hole.
    """
    return _windows(bars, settings_from(Windowing, settings))[0]


def split_windows(
    bars: pd.DataFrame, public_from: datetime, test_from: datetime, **settings: Any
) -> dict[str, pd.DataFrame]:
    """All windows, and those wholly in the private, public and test periods, bars ahead and all.

    The settings are those of `label_windows`.
    """
    windowing = settings_from(Windowing, settings)
    windows, *limits = _windows(bars, windowing)
    first, last = ((at >= public_from).astype(int) + (at >= test_from) for at in limits)
    period = np.where(first == last, first, -1).repeat(windowing.window)
    private, public, test = (windows[period == n].reset_index(drop=True) for n in range(3))
    return {
        "windows": windows,
        "private": private,
        "public": public.drop(columns=windowing.label),
        "test": test,
    }


def _windows(bars: pd.DataFrame, windowing: Windowing) -> tuple[pd.DataFrame, pd.Index, pd.Index]:
    """The table, and the times of each window's first bar and of the last that its label uses."""
    steps, ahead = windowing.window, windowing.bars_ahead
    bars = bars[["timestamp", *PRICES]].sort_values("timestamp", kind="stable")
    if windowing.label == "pattern":
        bars = bars[bars["open"] != bars["close"]]
        found = find_patterns(bars)
        ends = _apart(np.flatnonzero((found != NO_PATTERN) & _ends_a_run(bars, steps)), steps)
        labels = pd.Index(PATTERNS).take(found[ends])
    else:
        ends = _apart(np.flatnonzero(_ends_a_run(bars, steps + ahead)), steps + ahead) - ahead
        closes = bars["close"].to_numpy("float64")[ends[:, None] + np.arange(ahead + 1)]
        labels = FROM_AHEAD[windowing.label](closes)
        ends, labels = ends[labels.notna()], labels.dropna()
    rows = (ends[:, None] + np.arange(1 - steps, 1)).ravel()
    windows = bars.iloc[rows].drop(columns="timestamp").reset_index(drop=True)
    windows.insert(0, "window", _names(bars.timestamp.iloc[ends]).repeat(steps))
    windows.insert(1, "step", np.tile(np.arange(steps), len(ends)))
    windows[windowing.label] = labels.repeat(steps)
    times = pd.Index(bars.timestamp)
    return windows, times[ends + 1 - steps], times[ends + ahead]


def _ends_a_run(bars: pd.DataFrame, length: int) -> np.ndarray:
    """For each bar, whether it is the last of this many with no hole among them."""
    pauses = pd.to_datetime(bars.timestamp, utc=True).diff()
    holes = (pauses > HOLIDAY) & (pauses > USUAL_PAUSES * pauses.median())
    return (holes.cumsum().diff(length - 1) == 0).to_numpy()


def _apart(ends: np.ndarray, length: int) -> np.ndarray:
    """Going forward, the ends of the runs of bars that share none with the last one kept."""
    kept: list[int] = []
    for end in ends.tolist():
        if not kept or end - kept[-1] >= length:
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
