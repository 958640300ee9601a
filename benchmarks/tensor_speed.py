"""Tensor regression beside TensorLy's CPRegressor, on the market's shape."""

import warnings
from functools import partial
from itertools import product

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from tensorly.regression import CPRegressor

from benchmarks import harness, stocks
from seaglass import TensorRegressor, TensorRegressorCV
from seaglass.tensor.regression.samples import windows_of

WINDOW, TRAIN, VALIDATION = 5, 1_381, 829
STOP = {"tol": 1e-4, "random_state": 0}


def sweeps(windows: np.ndarray, y: np.ndarray, graphs: dict) -> list[dict[str, object]]:
    inputs = {
        "market windows": windows,
        "independent noise": np.random.default_rng(0).standard_normal(windows.shape),
    }
    rows = []
    for (name, x), rank in product(inputs.items(), (1, 3, 5)):
        peer = CPRegressor(rank, reg_W=0.02 * len(x), n_iter_max=3, verbose=0, **STOP)
        theirs = harness.cpu_seconds(partial(peer.fit, x, y)) / peer.n_iterations_
        model = TensorRegressor(rank, graphs=graphs, restarts=1, max_iter=30, **STOP)
        ours = harness.cpu_seconds(partial(model.fit, x, y)) / model.n_iter_
        times = {"TensorLy, ms": f"{1e3 * theirs:.0f}", "Seaglass, ms": f"{1e3 * ours:.1f}"}
        rows.append({"input": name, "rank": rank, **times, "ratio": f"{theirs / ours:.1f}×"})
    return rows


def searches(x: np.ndarray, y: np.ndarray, sectors: dict) -> list[dict[str, object]]:
    rows, folds = [], [(np.arange(TRAIN), np.arange(TRAIN, len(x)))]
    for graphs in None, sectors:
        model = TensorRegressorCV(graphs=graphs, cv=folds, max_iter=100, **STOP)
        seconds = harness.cpu_seconds(partial(model.fit, x, y), repeats=1)
        grid = f"{len(model.cv_results_['error'])} points, {'with' if graphs else 'no'} graph"
        rows.append({"grid": grid, "Seaglass, s": f"{seconds:.1f}"})
    return rows


def main() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    returns, index, sectors = stocks.returns()
    x = windows_of(stocks.standardised(returns, TRAIN + WINDOW - 1), WINDOW)[: TRAIN + VALIDATION]
    y = index[WINDOW:][: len(x)]
    y, graphs = y / y[:TRAIN].std(), {1: sectors}
    harness.publish(
        "tensor_speed",
        "Tensor regression: speed",
        "CPU time of a sweep on 1,381 × 5 × 450 × 6, one thread: a whole `fit`, with its checks "
        "and copies, divided by its sweeps, and the best of three. Both get the same float64 array "
        "and the same ridge. Seaglass also has the sector graph, and works in float32 at this "
        "size.",
        harness.table(sweeps(x[:TRAIN].copy(), y[:TRAIN], graphs)),
        "The default search on the market's training and validation days, with its final fit. "
        "Each fit stops at a tolerance of 1e-4 or at 100 sweeps.",
        harness.table(searches(x, y, graphs)),
        harness.load(),
    )
