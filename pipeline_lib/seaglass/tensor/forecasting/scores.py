"""The comparison of models with each other and with naive forecasts, with 95% intervals."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.tensor.forecasting.trials import TunedModel

MEAN, LAST, UP, DOWN = "training mean", "last value", "always up", "always down"
KEYS = ["model", "split", "metric"]
RESAMPLES = 2_000
LEAST_DRAWS = 6  # blocks or seeds; by chance, fewer all fall on one side over 5% of the time

TunedModels = Mapping[str, TunedModel]  # of one trial, by model


def over_periods(
    periods: Sequence[TunedModels], seed: int, last_values: Mapping[str, NDArray] | None = None
) -> pd.DataFrame:
    """Test days are pooled over the periods and times summed. The rest is the last period's.

    `last_values`, by part, are for a target that is a level. They are a naive forecast, and
    directions are taken from them and not from 0.
    """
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
        naive = {MEAN: mean} | ({LAST: last_values[part]} if last_values else {})
        forecasts = {model: parts[part][1] for model, parts in predictions.items()}
        scored = _scores(y, forecasts, naive, seed)
        rows += [(model, part, name, *s) for model in scored for name, s in scored[model].items()]
    return pd.DataFrame(rows, columns=[*KEYS, "value", "low", "high"])


def over_seeds(repeats: Sequence[TunedModels], seed: int) -> pd.DataFrame:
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


def naive_errors(comparison: pd.DataFrame, split: str) -> pd.Series:
    """The naive forecasts' mean squared errors, the best first."""
    return lookup(comparison, split, "mse").value.filter([MEAN, LAST]).sort_values()


def naive_accuracies(comparison: pd.DataFrame, split: str) -> pd.Series:
    """The naive rules' directional accuracies, the best first. Empty if the target never moves."""
    accuracy = lookup(comparison, split, "directional_accuracy").value
    rules = {UP: accuracy[UP], DOWN: 1 - accuracy[UP], MEAN: accuracy[MEAN]}
    return pd.Series(rules).round(12).dropna().sort_values(ascending=False, kind="stable")


def verdict(comparison: pd.DataFrame, split: str) -> str:
    """Which models beat the best naive one by more than the interval of the difference."""
    lower, righter = (
        ", ".join(lookup(comparison, split, metric).query("low > 0").index)
        for metric in ("skill", "accuracy_gain")
    )
    forecast = naive_errors(comparison, split).index[0]
    rule = next(iter(naive_accuracies(comparison, split).index), UP)
    if not (lower or righter):
        return (
            f"No model beats the naive ones on the {split} rows: none has a clearly lower error "
            f"than the {forecast}, and none is clearly right more often than “{rule}”."
        )
    return (
        f"On the {split} rows, clearly lower error than the {forecast}: {lower or 'no model'}. "
        f"Clearly right more often than “{rule}”: {righter or 'no model'}."
    )


def _scores(
    y: NDArray, models: Mapping[str, NDArray], naive: Mapping[str, NDArray], seed: int
) -> dict[str, dict[str, list[float]]]:
    """By model and metric, a value and its interval."""
    mean = _resampled_mean(len(y), seed)
    origin, centred = naive.get(LAST, 0), y - y.mean()
    moved, up = y != origin, y > origin

    def accuracy(says_up: NDArray | bool) -> NDArray:
        return mean(moved & (says_up == up)) / mean(moved)

    with np.errstate(all="ignore"):  # a constant target has no variance and no direction
        variance = mean(centred**2) - mean(centred) ** 2
        least_error = np.min([mean((y - forecast) ** 2) for forecast in naive.values()], axis=0)
        best_rule = np.max([accuracy(rule) for rule in (True, False, naive[MEAN] > origin)], axis=0)
        scored = {}
        for model, predicted in {**models, **naive}.items():
            mse = mean((y - predicted) ** 2)
            scored[model] = {
                "mse": mse,
                "r2": 1 - mse / variance,
                "explained_variance": 1 - (mse - mean(y - predicted) ** 2) / variance,
                "skill": 1 - mse / least_error,
            }
            if model != LAST:  # which predicts no change, and so no direction
                right = accuracy(predicted > origin)
                scored[model] |= {"directional_accuracy": right, "accuracy_gain": right - best_rule}
        scored[UP] = {"directional_accuracy": accuracy(True)}
        return {
            model: {name: [v[0], *np.quantile(v[1:], [0.025, 0.975])] for name, v in found.items()}
            for model, found in scored.items()
        }


def _resampled_mean(count: int, seed: int) -> Callable[[NDArray], NDArray]:
    """The sample's mean, then each resample's. Blocks are drawn, as neighbouring days agree."""
    starts = np.arange(0, count, round(count ** (1 / 3)))
    chances = np.full(len(starts), 1 / len(starts))
    draws = np.random.default_rng(seed).multinomial(len(starts), chances, RESAMPLES)
    weights = np.vstack([np.ones(len(starts)), draws])
    if len(starts) < LEAST_DRAWS:
        weights[1:] = np.nan  # no interval, and so no claim
    sizes = weights @ np.diff(starts, append=count)
    return lambda terms: weights @ np.add.reduceat(terms, starts, dtype=float) / sizes
