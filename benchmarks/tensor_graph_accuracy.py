"""Weights planted by sector on real returns: the true graph beside a shuffled one, and none."""

import warnings

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

from benchmarks import harness, stocks
from seaglass import TensorRegressorCV
from seaglass.tensor.regression.samples import windows_of

SEEDS = range(10)
WINDOW, RANK = 5, 2
TRAIN, VALIDATION = 750, 250  # days; all later ones are scored
OWN_SPREADS = (0.0, 0.5)  # of a stock's weight around its sector's, whose spread is 1
TRUE, SHUFFLED, NONE = "true", "shuffled", "none"


def trial(x: np.ndarray, sectors: np.ndarray, own_spread: float, seed: int) -> list[dict]:
    rng = np.random.default_rng(seed)
    by_stock = rng.standard_normal((sectors.max() + 1, RANK))[sectors]
    by_stock += own_spread * rng.standard_normal(by_stock.shape)
    truth = rng.standard_normal((WINDOW, RANK)) @ by_stock.T
    signal, known = np.einsum("nls,ls->n", x, truth), TRAIN + VALIDATION
    y = signal + signal[:known].std() * rng.standard_normal(len(x))
    folds, rows = [(np.arange(TRAIN), np.arange(TRAIN, known))], []
    graphs = {TRUE: {1: sectors}, SHUFFLED: {1: rng.permutation(sectors)}, NONE: None}
    for name, graph in graphs.items():
        model = TensorRegressorCV(graphs=graph, ranks=[RANK], cv=folds, random_state=seed)
        model.fit(x[:known], y[:known])
        missed = np.mean((model.predict(x[known:]) - signal[known:]) ** 2)
        scores = {
            "signal": 1 - missed / signal[known:].var(),
            "weights": np.sum((model.coef_ - truth) ** 2) / np.sum(truth**2),
            "smoothness": model.best_params_["smoothness"],
        }
        rows.append({"graph": name, "seed": seed, **scores})
    return rows


def interval(values: pd.Series) -> str:
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    return f"{values.mean():.3f} [{low:.3f}, {high:.3f}]"


def summary(own_spread: float, trials: pd.DataFrame) -> list[dict[str, object]]:
    scores, rows = trials.set_index(["graph", "seed"]), []
    for graph in TRUE, SHUFFLED, NONE:
        own = scores.loc[graph]
        lead, chosen = scores.loc[TRUE].signal - own.signal, own.smoothness
        rows.append(
            {
                "spread within sectors": f"{own_spread:g}",
                "graph": graph,
                "signal explained": interval(own.signal),
                "the true graph's lead": "–" if graph == TRUE else interval(lead),
                "seeds where it leads": "–" if graph == TRUE else (lead > 0).sum(),
                "relative squared error of W": f"{own.weights.median():.3f}",
                "λ chosen": "–" if graph == NONE else f"{chosen.min():g} to {chosen.max():g}",
            }
        )
    return rows


def compared(seeds: range) -> list[dict[str, object]]:
    warnings.simplefilter("ignore", ConvergenceWarning)
    returns, _, sectors = stocks.returns(["adj_close"])
    x = windows_of(stocks.standardised(returns[..., 0], TRAIN), WINDOW)
    codes, rows = pd.factorize(pd.Series(sectors))[0], []
    for own_spread in OWN_SPREADS:
        trials = [row for seed in seeds for row in trial(x, codes, own_spread, seed)]
        rows += summary(own_spread, pd.DataFrame(trials))
    return rows


def main() -> None:
    harness.publish(
        "tensor_graph_accuracy",
        "Tensor regression: weights planted by sector",
        "Inputs are five days of the real log returns of 450 stocks. The weights have rank 2. A "
        "stock's factor is its sector's standard normal draw, plus a draw of its own with the "
        "spread shown. Noise is as large as the signal. `TensorRegressorCV` at that rank fits "
        f"{TRAIN} days, chooses its penalties on the next {VALIDATION} and refits on both. The "
        "score is the share of the noiseless signal's variance that it explains on all later days. "
        "Means over seeds 0 to 9 with 95% t intervals, and the median error of W.",
        harness.table(compared(SEEDS)),
    )
