"""The comparison of models with each other and with naive forecasts, with 95% intervals."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.tensor.trials import Outcome

MEAN, UP = "training mean", "always up"
KEYS = ["model", "split", "metric"]
RESAMPLES = 2_000

Outcomes = Mapping[str, Outcome]  # of one trial, by model


def over_periods(periods: Sequence[Outcomes], seed: int) -> pd.DataFrame:
    """Test days are pooled over the periods and times summed. The rest is the last period's."""
    predictions, facts = {}, {}
    for model, last in periods[-1].items():
        tests = np.hstack([period[model].predictions["test"] for period in periods])
        predictions[model] = last.predictions | {"test": tests}
        facts[model] = last.facts | {"seconds": sum(p[model].facts["seconds"] for p in periods)}
    rows: list[tuple] = [
        (model, "train", name, value, np.nan, np.nan)
        for model in facts
        for name, value in facts[model].items()
    ]
    for part, (y, _, mean) in next(iter(predictions.values())).items():
        scored = {
            model: _scores(y, parts[part][1], mean, seed) for model, parts in predictions.items()
        }
        scored[MEAN] = _scores(y, mean, mean, seed)
        up = _scores(y, np.ones_like(y), mean, seed)
        scored[UP] = {"directional_accuracy": up["directional_accuracy"]}
        rows += [(model, part, name, *s) for model in scored for name, s in scored[model].items()]
    return pd.DataFrame(rows, columns=[*KEYS, "value", "low", "high"])


def over_seeds(repeats: Sequence[Outcomes], seed: int) -> pd.DataFrame:
    """The median of each score over independent trials."""
    if len(repeats) == 1:  # one trial has no spread, so its rows give the intervals
        return over_periods(repeats, seed)
    scores = [over_periods([trial], seed).set_index(KEYS).value for trial in repeats]
    values = np.array(scores)
    draws = np.random.default_rng(seed).integers(len(values), size=(RESAMPLES, len(values)))
    low, high = np.quantile(np.median(values[draws], axis=1), [0.025, 0.975], axis=0)
    summary = {"value": np.median(values, axis=0), "low": low, "high": high}
    return pd.DataFrame(summary, scores[0].index).reset_index()


def lookup(comparison: pd.DataFrame, split: str, metric: str) -> pd.DataFrame:
    """`value`, `low` and `high`, by model."""
    rows = comparison[(comparison["split"] == split) & (comparison["metric"] == metric)]
    return rows.set_index("model")[["value", "low", "high"]]


def verdict(comparison: pd.DataFrame, split: str) -> str:
    """Which models beat the naive ones by more than the interval of the difference."""
    lower, righter = (
        ", ".join(lookup(comparison, split, metric).drop(MEAN).query("low > 0").index)
        for metric in ("skill", "accuracy_gain")
    )
    if not (lower or righter):
        return (
            f"No model beats the naive ones on the {split} rows: none has a clearly lower error "
            f"than the {MEAN}, and none is clearly right more often than “{UP}”."
        )
    return (
        f"On the {split} rows, clearly lower error than the {MEAN}: {lower or 'no model'}. "
        f"Clearly right more often than “{UP}”: {righter or 'no model'}."
    )


def _scores(y: NDArray, predicted: NDArray, mean: NDArray, seed: int) -> dict[str, list[float]]:
    """Each metric's value and interval. Whole blocks are resampled, as neighbouring days agree."""
    error, centred, up = y - predicted, y - y.mean(), y > 0
    right = (predicted > 0) == up
    terms = np.stack([np.ones(len(y)), error, error**2, centred, centred**2, (y - mean) ** 2])
    starts = np.arange(0, len(y), round(len(y) ** (1 / 3)))
    blocks = np.add.reduceat(np.vstack([terms, right, up]), starts, axis=1)
    chances = np.full(len(starts), 1 / len(starts))
    counts = np.random.default_rng(seed).multinomial(len(starts), chances, RESAMPLES)
    sums = np.column_stack([blocks.sum(1), blocks @ counts.T])  # the sample itself comes first
    bias, mse, drift, square, naive, accuracy, ups = sums[1:] / sums[0]
    with np.errstate(all="ignore"):  # a constant target has no variance to explain
        metrics = {
            "mse": mse,
            "r2": 1 - mse / (square - drift**2),
            "explained_variance": 1 - (mse - bias**2) / (square - drift**2),
            "skill": 1 - mse / naive,
            "directional_accuracy": accuracy,
            "accuracy_gain": accuracy - ups,
        }
        return {name: [v[0], *np.quantile(v[1:], [0.025, 0.975])] for name, v in metrics.items()}
