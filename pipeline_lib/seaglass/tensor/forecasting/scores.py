"""The comparison of models with each other and with naive forecasts, with 95% intervals."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.evaluation.resampling import Resamples, date_blocks
from seaglass.tensor.forecasting.trials import TunedModel

MEAN, LAST, UP, DOWN = "training mean", "last value", "always up", "always down"
AUTOREGRESSION, TRUTH = "autoregression", "truth"
NAIVE = [MEAN, LAST, AUTOREGRESSION]
KEYS = ["model", "split", "metric"]
RESAMPLES = 2_000
LEAST_DRAWS = 6  # seeds; by chance, fewer all fall on one side over 5% of the time

TunedModels = Mapping[str, TunedModel]  # of one trial, by model
Forecasts = dict[str, NDArray]  # of one part, by model; and its `TRUTH`


def over_periods(
    periods: Sequence[TunedModels],
    seed: int,
    baselines: Sequence[Mapping[str, Forecasts]] = (),
    is_level: bool = False,
    overlap: int = 1,
) -> pd.DataFrame:
    """Test days are scored by period and pooled, and times summed. The rest is the last period's.

    `baselines` has further naive forecasts, for each period and part. A level's directions are
    taken from its last value, and not from 0. One target spans `overlap` days.
    """
    rows: list[tuple] = []
    for model, last in periods[-1].items():
        facts = last.facts | {"seconds": sum(p[model].facts["seconds"] for p in periods)}
        rows += [(model, "train", name, value, np.nan, np.nan) for name, value in facts.items()]
    by_period = [
        {
            part: {model: outcome.predictions[part][1] for model, outcome in tuned.items()}
            | {TRUTH: y, MEAN: mean, **(baselines[number][part] if baselines else {})}
            for part, (y, _, mean) in next(iter(tuned.values())).predictions.items()
        }
        for number, tuned in enumerate(periods)
    ]
    tests = [parts["test"] for parts in by_period]
    pooled = {name: np.concatenate([test[name] for test in tests]) for name in tests[0]}
    splits = by_period[-1] | dict(zip(period_names(len(tests)), tests, strict=True))
    for split, forecasts in (splits | {"test": pooled}).items():
        for model, scored in _scores(forecasts, is_level, overlap, seed).items():
            rows += [(model, split, name, *interval) for name, interval in scored.items()]
    return pd.DataFrame(rows, columns=[*KEYS, "value", "low", "high"])


def period_names(count: int) -> list[str]:
    """The `split` of each period's test days."""
    return [f"period {number + 1}" for number in range(count)] if count > 1 else ["test"]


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
    return lookup(comparison, split, "mse").value.filter(NAIVE).sort_values(kind="stable")


def naive_accuracies(comparison: pd.DataFrame, split: str) -> pd.Series:
    """The naive rules' directional accuracies, the best first. Empty if the target never moves."""
    accuracy = lookup(comparison, split, "directional_accuracy").value
    rules = {UP: accuracy[UP], DOWN: 1 - accuracy[UP], **accuracy.filter(NAIVE).to_dict()}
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
    forecasts: Forecasts, is_level: bool, overlap: int, seed: int
) -> dict[str, dict[str, tuple[float, float, float]]]:
    """By model and metric, a value and its interval. A block of days holds all their entities."""
    known = np.nonzero(~np.isnan(forecasts[TRUTH]))
    forecasts = {name: values[known] for name, values in forecasts.items()}
    y, naive = forecasts.pop(TRUTH), [name for name in NAIVE if name in forecasts]
    draws = Resamples.of(date_blocks(pd.Series(known[0]), overlap), seed).take(np.arange(len(y)))
    mean, origin, centred = draws.mean, forecasts[LAST] if is_level else 0, y - y.mean()
    moved, up = y != origin, y > origin
    moves = mean(moved)

    def accuracy(says_up: NDArray | bool) -> NDArray:
        return mean(moved & (says_up == up)) / moves

    with np.errstate(all="ignore"):  # a constant target has no variance and no direction
        variance = mean(centred**2) - mean(centred) ** 2
        errors = {model: mean((y - predicted) ** 2) for model, predicted in forecasts.items()}
        # A level's last value predicts no change, and so no direction.
        right = {m: accuracy(f > origin) for m, f in forecasts.items() if f is not origin}
        rules = [accuracy(True), accuracy(False), *(right[m] for m in naive if m in right)]
        least_error, best_rule = np.min([errors[m] for m in naive], axis=0), np.max(rules, axis=0)
        scored = {
            model: {
                "mse": mse,
                "r2": 1 - mse / variance,
                "explained_variance": 1 - (mse - mean(y - forecasts[model]) ** 2) / variance,
                "skill": 1 - mse / least_error,
            }
            for model, mse in errors.items()
        }
        for model, share in right.items():
            scored[model] |= {"directional_accuracy": share, "accuracy_gain": share - best_rule}
        scored[UP] = {"directional_accuracy": rules[0]}
        return {
            model: {name: draws.interval(values) for name, values in found.items()}
            for model, found in scored.items()
        }
