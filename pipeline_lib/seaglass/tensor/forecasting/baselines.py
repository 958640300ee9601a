"""Forecasts from the target's own past, which a model has to beat."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.evaluation.past_means import SPANS, past_means


def terms(latest: NDArray) -> NDArray:
    """The means of the latest known values over each span, in a last axis. NaN before any."""
    means = [
        past_means(series[~np.isnan(series)], 0, (~np.isnan(series)).cumsum())
        for series in latest.reshape(len(latest), -1).T
    ]
    return np.stack(means, axis=1).reshape(*latest.shape, len(SPANS))


def fit_autoregression(latest: NDArray, y: NDArray, rows: NDArray) -> NDArray:
    """For each target, its mean on these rows, the intercept, and the weight of each term."""
    targets = y[rows].reshape(len(rows), -1)
    inputs = terms(latest)[rows].reshape(*targets.shape, len(SPANS))
    fitted = []
    for x, target in zip(inputs.swapaxes(0, 1), targets.T, strict=True):
        known = ~np.isnan(target)
        mean = target[known].mean()
        x = np.nan_to_num(x[known] - mean)
        centre = x.mean(0)
        weights = np.linalg.lstsq(x - centre, target[known] - mean, rcond=1e-8)[0]
        fitted.append([mean, mean - centre @ weights, *weights])
    return np.reshape(fitted, (*y.shape[1:], -1))


def autoregress(latest: NDArray, fitted: NDArray) -> NDArray:
    """Each window's forecast. A term that is not known counts as the mean."""
    x = np.nan_to_num(terms(latest) - fitted[..., :1])
    return fitted[..., 1] + np.vecdot(x, fitted[..., 2:])


def last_values(latest: NDArray, mean: NDArray | float) -> NDArray:
    """Each window's last known value, or the mean until there is one."""
    last = pd.DataFrame(latest).ffill().to_numpy().reshape(latest.shape)
    return np.where(np.isnan(last), mean, last)


def is_level(latest: NDArray, y: NDArray) -> bool:
    """Whether the target is a level, such as a price, and not a change.

    A level keeps its sign. Around 0, a series whose sign flips on a third of the days is one for
    which the last value and the mean forecast equally well.
    """
    agreement = np.sign(y) * np.sign(last_values(np.where(latest == 0, np.nan, latest), np.nan))
    return bool(2 * (agreement < 0).sum() <= (agreement > 0).sum())
