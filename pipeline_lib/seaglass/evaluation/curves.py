"""Curves on fixed grids and in bins, so that no point of one is a single subject."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import precision_recall_curve, roc_curve

from seaglass.evaluation.resampling import Resamples

GRID = np.linspace(0, 1, 101)
BINS, LEAST_IN_BIN = 10, 10


def discrimination(positive: NDArray, risk: NDArray) -> pd.DataFrame:
    """The false positive rate and the precision at the first threshold with each sensitivity."""
    false, true, _ = roc_curve(positive, risk, drop_intermediate=False)
    precision, recall, _ = (each[::-1] for each in precision_recall_curve(positive, risk))
    return pd.DataFrame(
        {
            "sensitivity": GRID,
            "false_positive_rate": np.interp(GRID, true, false),
            "precision": precision[np.searchsorted(recall, GRID).clip(min=1)],
        }
    )


def calibration(y: NDArray, predicted: NDArray, draws: Resamples) -> pd.DataFrame:
    """The mean prediction and the mean label, with its interval, in tenths of the predictions."""
    count = int(np.clip(len(y) // LEAST_IN_BIN, 1, BINS))
    bins = np.searchsorted(np.quantile(predicted, np.arange(1, count) / count), predicted)
    points = []
    for place in range(count):
        if len(rows := np.flatnonzero(bins == place)) >= LEAST_IN_BIN / 2:
            drawn = draws.take(rows)
            points.append((predicted[rows].mean(), *drawn.interval(drawn.mean(y[rows]))))
    return pd.DataFrame(points, columns=["predicted", "observed", "low", "high"], dtype=float)


def net_benefit(positive: NDArray, risk: NDArray, thresholds: NDArray) -> NDArray:
    """True positives less false ones, weighted by each threshold's odds, for each row."""
    true, false = (
        len(risks) - np.searchsorted(np.sort(risks), thresholds)
        for risks in (risk[positive], risk[~positive])
    )
    return (true - false * thresholds / (1 - thresholds)) / len(risk)
