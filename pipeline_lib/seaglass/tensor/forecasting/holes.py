"""Holes in a panel's calendar, as distinct from its nights, weekends and holidays."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.data.panel import Panel
from seaglass.io.numbered_dates import as_dates

LONGEST_HOLIDAY = 12  # days; the stock exchanges of China and Japan have closed for 11


def longest_usual_gap(times: pd.Index) -> float:
    """The longest gap that is no hole: a missed step, or a holiday."""
    gaps = np.sort(np.diff(_elapsed(times)))
    if len(gaps) < 3:
        return np.inf
    # A regular pause, such as a night or a weekend, recurs and fills a good part of the time.
    step, recurring = np.median(gaps), gaps[:-2]
    pause = np.quantile(recurring, 0.75, weights=recurring, method="inverted_cdf")
    holiday = 4 * float(pause)
    if as_dates(times).dtype.kind in "mM":
        holiday = LONGEST_HOLIDAY if pause >= 2 * step else min(holiday, LONGEST_HOLIDAY)
    return float(max(holiday, 2.5 * step))


def across_holes(panel: Panel, longest_gap: float | None) -> NDArray[np.bool_]:
    """For each day, whether the step to it is part of a hole. A day of empty cells fills none."""
    days = pd.Series(_elapsed(panel.times)).mask(np.isnan(panel.values).all((1, 2)))
    return (days.bfill() - days.ffill().shift() > (longest_gap or np.inf)).to_numpy()


def unbroken(across: NDArray[np.bool_], days: int) -> NDArray[np.bool_]:
    """For each run of this many days, whether it spans no hole."""
    steps = np.cumsum(across)
    return steps[days - 1 :] == steps[: max(len(steps) - days + 1, 0)]


def described(times: pd.Index, across: NDArray[np.bool_]) -> list[str]:
    """Each hole, by the days on either side of it."""
    edges = times[np.flatnonzero(np.diff(across, append=False))].astype(str)
    return [f"from {a} to {b}" for a, b in zip(edges[::2], edges[1::2], strict=True)]


def _elapsed(times: pd.Index) -> NDArray[np.float64]:
    """In days for dates, and otherwise in the column's own units."""
    times = as_dates(times)
    elapsed = times - times[0]
    return np.asarray(
        elapsed / pd.Timedelta(days=1) if elapsed.dtype.kind == "m" else elapsed, float
    )
