"""From a panel's values to the model's inputs. No input depends on a later day."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from seaglass.data.panel import Panel


@dataclass(frozen=True)
class Features:
    """A panel's values or log returns, each gap bridged by the last value before it."""

    panel: Panel  # NaN until an entity's first value; log returns have no first day
    measured: NDArray[np.bool_]

    @classmethod
    def of(cls, panel: Panel, log_returns: bool) -> "Features":
        values = logarithms(panel.values) if log_returns else panel.values.copy()
        measured = ~np.isnan(values)
        for day in np.flatnonzero(~measured[1:].all((1, 2))) + 1:
            np.copyto(values[day], values[day - 1], where=~measured[day])
        if not log_returns:
            return cls(replace(panel, values=values), measured)
        returns = replace(panel, times=panel.times[1:], values=np.diff(values, axis=0))
        return cls(returns, measured[1:])


def logarithms(values: NDArray) -> NDArray:
    """NaN where there is none, as on a day of zero volume."""
    return np.log(values, out=np.full(values.shape, np.nan), where=values > 0)


@dataclass(frozen=True)
class Scaling:
    """Each entity's and field's mean, and the inverse of its spread (0 for a constant)."""

    mean: NDArray
    gain: NDArray

    @classmethod
    def of(cls, training: NDArray) -> "Scaling":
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
