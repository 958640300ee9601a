"""From a panel's values to the model's inputs. No input depends on a later day."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.data.panel import Panel
from seaglass.errors import InputError
from seaglass.tensor.forecasting import holes


@dataclass(frozen=True)
class Features:
    """A panel's values or log returns, each empty cell filled by the last value before it."""

    panel: Panel  # NaN until an entity's first value; log returns have no first day
    measured: NDArray[np.bool_]
    days: pd.Index  # of the given panel, the first included
    across_holes: NDArray[np.bool_]  # for each of those

    @classmethod
    def of(cls, panel: Panel, log_returns: bool, longest_gap: float | None = None) -> "Features":
        """A panel's values or log returns. `longest_gap` tells a holiday from a hole."""
        across = holes.across_holes(panel, longest_gap)
        values = logarithms(panel.values) if log_returns else panel.values.copy()
        measured = ~np.isnan(values)
        # A price carried over a hole would make the whole hole's change one day's return.
        carries = ~measured.all((1, 2)) & ~(across & log_returns)
        for day in np.flatnonzero(carries[1:]) + 1:
            np.copyto(values[day], values[day - 1], where=~measured[day])
        if not log_returns:
            return cls(replace(panel, values=values), measured, panel.times, across)
        returns = np.diff(values, axis=0)
        returns[across[1:]] = np.nan
        later = replace(panel, times=panel.times[1:], values=returns)
        return cls(later, measured[1:], panel.times, across)

    def as_measured(self, days: slice = slice(None)) -> Panel:
        """These days of the panel, with NaN in each cell that was filled in."""
        values = np.where(self.measured[days], self.panel.values[days], np.nan)
        return replace(self.panel, times=self.panel.times[days], values=values)

    def whole_windows(self, window: int) -> NDArray[np.int64]:
        """The windows, by number, that span no hole."""
        days = window + len(self.across_holes) - len(self.measured)
        return np.flatnonzero(holes.unbroken(self.across_holes, days))


def logarithms(values: NDArray) -> NDArray:
    """NaN where there is none, as on a day of zero volume."""
    return np.log(values, out=np.full(values.shape, np.nan), where=values > 0)


def require_positive(values: NDArray, what: str, remedy: str) -> None:
    """Refuse to take the log returns of what is no price or size."""
    if (values < 0).sum() > 0.01 * np.isfinite(values).sum():
        raise InputError(
            f"{what} is often negative, so it has no log returns. Drop `log_returns`, or {remedy}."
        )


@dataclass(frozen=True)
class Scaling:
    """Each entity's and field's mean, and the inverse of its spread (0 for a constant)."""

    mean: NDArray
    gain: NDArray

    @classmethod
    def of(cls, training: NDArray) -> "Scaling":
        """The mean and spread of the training days' known values."""
        known = ~np.isnan(training)
        counts = np.maximum(known.sum(0), 1)
        mean = training.sum(0, where=known) / counts
        spread = np.sqrt(np.square(training - mean).sum(0, where=known) / counts)
        varies = spread > 1e-12 * np.abs(mean)
        return cls(mean, np.divide(1, spread, out=np.zeros_like(spread), where=varies))

    def apply(self, values: NDArray) -> NDArray:
        """A value that is not known counts as the mean."""
        scaled = values - self.mean
        scaled *= self.gain
        scaled[np.isnan(scaled)] = 0
        return scaled
