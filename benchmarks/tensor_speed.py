"""Tensor regression beside TensorLy's CPRegressor, on the market's shape."""

import time
import warnings
from collections.abc import Callable
from itertools import product

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from tensorly.regression import CPRegressor

from benchmarks import harness
from seaglass import TensorRegressor, TensorRegressorCV
from seaglass.data.panel import read_panel, read_target
from seaglass.tensor.forecasting.forecast import Forecast, trial_of
from seaglass.tensor.forecasting.graph_files import read_graph
from seaglass.tensor.forecasting.settings import RANKS, RIDGES, SMOOTHNESSES, Splitting, Windowing
from seaglass.tensor.forecasting.trials import Trial

MARKET = harness.SHARED / "data" / "market"
STOP = {"tol": 1e-4, "random_state": 0}


def market() -> Trial:
    windowing = Windowing(time="date", entity="ticker", target_column="adj_close", log_returns=True)
    panel = read_panel(MARKET / "sp500_prices.parquet", "date", "ticker")
    target = read_target(MARKET / "sp500_index.parquet", "date", "adj_close")
    forecast = Forecast.of(panel, target, windowing, Splitting())
    graph = read_graph(MARKET / "sp500_sectors.csv", forecast.features.entities)
    y = forecast.y / forecast.y[forecast.periods[0]["train"]].std()
    return trial_of(forecast.features.values, y, forecast.periods[0], graph.adjacency)


def timed(work: Callable, *arguments: object) -> tuple[float, object]:
    start = time.process_time()
    result = work(*arguments)
    return time.process_time() - start, result


def sweeps(trial: Trial) -> list[dict[str, object]]:
    windows, y = trial.x[trial.parts["train"]], trial.y[trial.parts["train"]]
    inputs = {
        "market windows": windows,
        "independent noise": np.random.default_rng(0).standard_normal(windows.shape),
    }
    rows = []
    for (name, x), rank in product(inputs.items(), (1, 3, 5)):
        peer = CPRegressor(rank, reg_W=0.02 * len(x), n_iter_max=3, verbose=0, **STOP)
        theirs = timed(peer.fit, x, y)[0] / peer.n_iterations_
        model = TensorRegressor(rank, graphs=trial.graphs, restarts=1, max_iter=30, **STOP)
        ours = timed(model.fit, x, y)[0] / model.n_iter_
        times = {"TensorLy, ms": f"{1e3 * theirs:.0f}", "Seaglass, ms": f"{1e3 * ours:.1f}"}
        rows.append({"input": name, "rank": rank, **times, "ratio": f"{theirs / ours:.1f}×"})
    return rows


def searches(trial: Trial) -> list[dict[str, object]]:
    train, validation = trial.folds[0]
    x, y = (np.ascontiguousarray(data[: validation[-1] + 1]) for data in (trial.x, trial.y))

    def peer() -> None:
        for rank, ridge in product(RANKS, RIDGES):
            model = CPRegressor(rank, reg_W=ridge * len(train), verbose=0, **STOP)
            model.fit(x[: len(train)], y[train]).predict(x[len(train) :])

    points, theirs = len(RANKS) * len(RIDGES), timed(peer)[0]
    rows = []
    for graphs, count in (None, 1), (trial.graphs, len(SMOOTHNESSES)):
        model = TensorRegressorCV(graphs=graphs, cv=trial.folds, max_iter=100, **STOP)
        ours = timed(model.fit, x, y)[0]
        rows.append(
            {
                "grid": f"{points * count} points, {'with' if graphs else 'no'} graph",
                "TensorLy, s": f"{theirs * count:.0f}" + " (5 × the above)" * (count > 1),
                "Seaglass, s": f"{ours:.1f}",
                "ratio": f"{theirs * count / ours:.0f}×",
            }
        )
    return rows


def main() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    trial = market()
    harness.publish(
        "tensor_speed",
        "Tensor regression: speed",
        "CPU time of a sweep on 1,381 × 5 × 450 × 6, one thread: a whole `fit`, with its checks "
        "and copies, divided by its sweeps. Both get the same float64 array and the same ridge. "
        "Seaglass also has the sector graph, and works in float32 at this size.",
        harness.table(sweeps(trial)),
        "The default grid of ranks and ridges on the market's training and validation days, each "
        "fit stopping at a tolerance of 1e-4 (by each library's own measure) or at 100 sweeps. "
        "Seaglass's time includes its final fit. TensorLy has no graph penalty, so for the grid "
        "with five values of λ its time is extrapolated.",
        harness.table(searches(trial)),
    )
