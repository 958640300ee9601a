"""The GAF-CNN on the next hour's volatility, and what seeing sizes costs it on the patterns."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from torch import nn

import seaglass
from benchmarks import harness
from benchmarks.pate_accuracy import KNOWN_RULES, ether, study_of
from seaglass.candles.windows import split_windows
from seaglass.models.architectures.gaf_cnn import GafCnn
from seaglass.models.networks import adapt
from seaglass.models.scores import scores
from seaglass.models.seeding import seeded
from seaglass.models.training import fit
from seaglass.study.arms import Study

RUNS, PATTERN_RUNS, WINDOW, AHEAD = 3, 5, 10, 60
CUTS = pd.to_datetime(["2018-11-01", "2019-01-01"], utc=True)
ROLES = {"subject": "window", "time": "step", "label": "volatility", "architecture": "gaf-cnn"}
SCHEMA = {"label": {"per": "subject", "range": [0, 0.04]}}  # so that no test label sets a scale


def mean_range(windows: pd.DataFrame) -> np.ndarray:
    return ((windows.high - windows.low) / windows.close).to_numpy().reshape(-1, WINDOW).mean(1)


def labels(windows: pd.DataFrame) -> np.ndarray:
    return windows.volatility.to_numpy()[::WINDOW]


def by_mean_range(parts: dict[str, pd.DataFrame], power: float) -> np.ndarray:
    """A least-squares line in a power of the mean range."""
    private, test = parts["private"], parts["test"]
    line = np.polyfit(mean_range(private) ** power, labels(private), 1)
    return np.polyval(line, mean_range(test) ** power)


def by_network(parts: dict[str, pd.DataFrame], **settings: object) -> list[np.ndarray]:
    models = (seaglass.train(parts["private"], **ROLES, **settings, seed=n) for n in range(RUNS))
    return [model.predict(parts["test"]).prediction.dropna().to_numpy() for model in models]


def volatility(bars: pd.DataFrame) -> str:
    parts = split_windows(bars, *CUTS, label="volatility", window=WINDOW, ahead=AHEAD)
    private = {"public": parts["public"], "schema": SCHEMA}
    line, truth = by_mean_range(parts, 1), labels(parts["test"])
    forecasts = {
        "a line in the mean range": [line],
        "a line in its root": [by_mean_range(parts, 0.5)],
        "GAF-CNN": by_network(parts),
        "GAF-CNN, DP-SGD at ε = 1": by_network(parts, epsilon=1, **private),
        "GAF-CNN, PATE at ε = 6.32": by_network(parts, epsilon=6.32, method="pate", **private),
        "GAF-CNN, the paper's recipe": by_network(parts, recipe="paper"),
    }
    weeks = pd.to_datetime(parts["test"].window[::WINDOW]).dt.strftime("%G-%V").factorize()[0]
    count = weeks.max() + 1
    drawn = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), 2000)
    spread = drawn @ np.bincount(weeks, (truth - truth.mean()) ** 2)
    rows: list[dict[str, object]] = []
    for name, runs in forecasts.items():
        errors = np.mean([(run - truth) ** 2 for run in runs], axis=0)
        gains = drawn @ np.bincount(weeks, (line - truth) ** 2 - errors) / spread
        interval = "{:+.3f} to {:+.3f}".format(*np.quantile(gains, [0.025, 0.975]))
        rows.append(
            {
                "model": name,
                "R²": f"{1 - errors.mean() / truth.var():.3f}",
                "gain on the line, 95%": interval if gains.any() else "",
                "rank correlation": f"{np.mean([spearmanr(run, truth)[0] for run in runs]):.3f}",
            }
        )
    return (
        f"**Bars from {bars.timestamp.iloc[0]:%B %Y}**: {len(labels(parts['private'])):,} windows "
        f"to train on, and {len(truth):,} to test.\n\n{harness.table(rows)}"
    )


def pattern_accuracies(plain: Study, whole: Study, make: Callable[[], nn.Module]) -> list[float]:
    (x, y), (public, _) = whole.train.padded(), whole.public.padded()
    classes, label = y[:, -1].astype(int), plain.schema.label
    with seeded(plain.seed):
        network, start = make(), make()
        adapt(network, plain.train)
        adapt(start, whole.public)
        network = fit(network, plain.train, plain.validation, label, plain.training)
    networks = [
        network,
        seaglass.train_dp_sgd(start, x, classes, epsilon=1).model,
        seaglass.train_pate(make, x, classes, public, epsilon=6.32, seed=plain.seed).model,
    ]
    return [scores(each, plain.test, label)["accuracy"] for each in networks]


def patterns() -> str:
    studies = [study_of(ether(), seed) for seed in range(PATTERN_RUNS)]
    headings, rows = ["no privacy", "DP-SGD, ε = 1", "PATE, ε = 6.32"], []
    for name, sized in [("shape alone", False), ("shape and size", True)]:
        make = partial(GafCnn, 10, 4, 8, sized=sized)
        found = np.array([pattern_accuracies(*study, make) for study in studies]).T
        cells = [f"{runs.mean():.2%} ± {100 * runs.std(ddof=1):.2f}" for runs in found]
        rows.append({"the network sees": name} | dict(zip(headings, cells, strict=True)))
    return harness.table(rows)


def main() -> None:
    bars = seaglass.read_bars(sorted((harness.SHARED / "data/bars").glob("*.parquet")))
    spans = bars.timestamp.diff(AHEAD)[bars.timestamp >= CUTS[1]]
    harness.publish(
        "volatility_windows_accuracy",
        "The next hour's volatility from windows of bars",
        f"Windows of {WINDOW} one-minute ETH bars, labelled with the realised volatility of the "
        f"next {AHEAD}. A minute with no trade has no bar, so in the test year those take a median "
        f"of {spans.median().total_seconds() / 60:.0f} minutes; before June 2017 trading was far "
        "thinner. Training ends in October 2018, the next two months are the public windows, and "
        "2019 is the test. The size inputs were chosen on the second half of 2018. Networks have "
        f"their default settings, and their figures are means of {RUNS} runs. Intervals resample "
        "the test's weeks.",
        volatility(bars[bars.timestamp >= "2017-06-01"]),
        volatility(bars),
        "**Candlestick patterns**: test accuracy on ETH, the mean and standard deviation of "
        f"{PATTERN_RUNS} runs. {KNOWN_RULES}",
        patterns(),
    )
