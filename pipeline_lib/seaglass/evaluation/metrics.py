"""Scores of predictions, in every resample at once. NaN is a score that is undefined.

`y` holds values, or classes by their place. `predicted` is (rows, outputs).
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from seaglass.evaluation.resampling import Resamples, ratio
from seaglass.settings import Task

Scores = dict[str, NDArray]

CELLS = 1_000_000  # thresholds × resamples that are held at a time
SUREST = 1e-12  # a probability of 0 or 1 has no log-odds
NEWTON_STEPS = 50


def main_scores(task: Task, y: NDArray, predicted: NDArray, draws: Resamples) -> Scores:
    """RMSE and R², or accuracy, AUC, AUPRC and the Brier score.

    With several classes, AUC and AUPRC are means over those that occur, each against the rest.
    """
    if task == "regression":
        error = draws.mean((y - predicted[:, 0]) ** 2)
        return {"rmse": error**0.5, "r2": 1 - ratio(error, _covariance(y, y, draws))}
    if task == "binary":
        risk = predicted[:, 0]
        auc, auprc = ranking(y == 1, risk, draws)
        right, error = (risk > 0.5) == y, (risk - y) ** 2
    else:
        ranked = [ranking(y == c, predicted[:, int(c)], draws) for c in np.unique(y)]
        defined = np.isfinite(ranked).sum(0)
        auc, auprc = ratio(np.nansum(ranked, 0), defined)
        right = predicted.argmax(1) == y
        error = ((predicted - (y[:, None] == np.arange(predicted.shape[1]))) ** 2).sum(1)
    return {"accuracy": draws.mean(right), "auc": auc, "auprc": auprc, "brier": draws.mean(error)}


def all_scores(
    task: Task, y: NDArray, predicted: NDArray, draws: Resamples, threshold: float
) -> Scores:
    """The main scores, with calibration, and for two classes what a threshold would do."""
    found, first = main_scores(task, y, predicted, draws), predicted[:, 0]
    if task == "multiclass":
        return found
    found |= {"mean_predicted": draws.mean(first), "mean_observed": draws.mean(y)}
    found["mean_error"] = draws.mean(first - y)
    if task == "regression":
        slope = ratio(_covariance(first, y, draws), _covariance(first, first, draws))
        return found | {"mae": draws.mean(np.abs(first - y)), "calibration_slope": slope}
    found["calibration_slope"] = calibration_slope(y == 1, first, draws)
    return found | decisions(y == 1, first, draws, threshold)


def ranking(positive: NDArray, risk: NDArray, draws: Resamples) -> NDArray:
    """AUC and average precision, (2, resamples). Rows are sorted once, whatever the resamples."""
    found = np.full((2, draws.weights.shape[1]), np.nan)
    if positive.all() or not positive.any():
        return found
    # Only a positive's risk is a threshold that matters. They run from the highest down.
    thresholds, places = np.unique(-risk[positive], return_inverse=True)
    size, others = len(thresholds), -risk[~positive]
    first_passed = np.searchsorted(thresholds, others)
    tied = thresholds[first_passed.clip(max=size - 1)] == others
    hits = draws.counts(positive, places, size)
    misses = draws.counts(~positive, first_passed, size + 1)
    ties = draws.counts(np.flatnonzero(~positive)[tied], first_passed[tied], size)
    width = max(CELLS // size, 1)
    for start in range(0, found.shape[1], width):
        weights = np.ascontiguousarray(draws.weights[:, start : start + width])
        new, false = hits @ weights, (misses @ weights).cumsum(0)
        true, negatives, false = new.cumsum(0), false[-1], false[:-1]
        positives = np.where(negatives > 0, true[-1], 0)
        wrong_pairs = (new * (false - ties @ weights / 2)).sum(0)
        precisions = (new * true / np.maximum(true + false, 1)).sum(0)
        found[0, start : start + width] = 1 - ratio(wrong_pairs, positives * negatives)
        found[1, start : start + width] = ratio(precisions, positives)
    return found


def decisions(positive: NDArray, risk: NDArray, draws: Resamples, threshold: float) -> Scores:
    """What comes of flagging every risk at or above the threshold."""
    flagged = risk >= threshold
    true, false = draws.mean(flagged & positive), draws.mean(flagged & ~positive)
    return {
        "flagged": true + false,
        "sensitivity": ratio(true, draws.mean(positive)),
        "specificity": 1 - ratio(false, draws.mean(~positive)),
        "precision": ratio(true, true + false),
        "net_benefit": true - false * threshold / (1 - threshold),
    }


def calibration_slope(positive: NDArray, risk: NDArray, draws: Resamples) -> NDArray:
    """The slope of a logistic regression of the label on the predicted log-odds.

    A resample's is one Newton step from the table's, which needs only weighted means.
    """
    undefined = np.full(draws.weights.shape[1], np.nan)
    x = logit(risk.clip(SUREST, 1 - SUREST))
    ones, zeros = x[positive], x[~positive]
    # Unless the classes overlap, a steeper slope always fits better.
    if not (len(ones) and len(zeros) and ones.min() < zeros.max() and zeros.min() < ones.max()):
        return undefined
    spread, table = x.std(), Resamples.none(len(x))
    x = (x - x.mean()) / spread

    def step(line: NDArray, over: Resamples) -> NDArray:
        fitted = expit(line[0] + line[1] * x)
        residual, weight = positive - fitted, fitted * (1 - fitted)
        g, h = over.mean(residual), over.mean(residual * x)
        a, b, c = (over.mean(weight * x**power) for power in range(3))
        return ratio(np.array([c * g - b * h, a * h - b * g]), a * c - b * b)

    line = np.array([logit(positive.mean()), 0])
    for _ in range(NEWTON_STEPS):
        change = step(line, table)[:, 0]
        if np.abs(change).max() < 1e-8:
            slopes = (line[1] + step(line, draws)[1]) / spread
            both = (draws.mean(positive) > 0) & (draws.mean(~positive) > 0)
            return np.where(both, slopes, np.nan)
        line += change / max(1, np.abs(change).max() / (1 + abs(line[1])))  # full steps overshoot
    return undefined


def _covariance(a: NDArray, b: NDArray, draws: Resamples) -> NDArray:
    a, b = a - a[0], b - b[0]  # so that a constant's is exactly 0, and large values lose no digits
    return draws.mean(a * b) - draws.mean(a) * draws.mean(b)
