"""Choose a rank and penalties by their error on held-out rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from seaglass.tensor.regression.solver import CPRegression, Fit, Smoothness, SolverOptions

SETTINGS = ["rank", "ridge", "smoothness"]
Fold = tuple[NDArray, NDArray]  # the rows to fit, and the rows to score


@dataclass(frozen=True)
class ParameterGrid:
    """The ranks and penalties to search, in every combination."""

    ranks: Sequence[int]
    ridges: Sequence[float]
    smoothnesses: Sequence[Smoothness]  # each starts from the fit of the one before


def surface(
    x: NDArray,
    y: NDArray,
    laplacians: Mapping[int, sparse.csr_array],
    folds: Iterable[Fold],
    grid: ParameterGrid,
    options: SolverOptions,
) -> pd.DataFrame:
    """For each point of the grid, its mean squared error over all held-out rows."""
    squares, converged = [], []
    for train, held_out in folds:
        problem = CPRegression(x, y, laplacians, train)
        fits = [
            fit
            for rank, ridge in product(grid.ranks, grid.ridges)
            for fit in problem.path(rank, ridge, grid.smoothnesses, options)
        ]
        models = [problem.weights(fit) for fit in fits]
        squares.append([(w.predict(x, held_out) - y[held_out]) ** 2 for w in models])
        converged.append([fit.converged for fit in fits])
    points = product(grid.ranks, grid.ridges, grid.smoothnesses)
    return pd.DataFrame(points, columns=SETTINGS).assign(
        error=np.hstack(squares).mean(1), converged=np.all(converged, axis=0)
    )


def best_point(points: pd.DataFrame) -> dict:
    """The first of the points whose errors tie for least: a higher rank may add nothing."""
    return points[points.error <= points.error.min() * (1 + 1e-4)].to_dict("records")[0]


def settings_of(point: Mapping) -> dict:
    """The rank and penalties of a searched point, without its scores."""
    return {name: point[name] for name in SETTINGS if name in point}


def refit(
    problem: CPRegression, point: Mapping, grid: ParameterGrid, options: SolverOptions
) -> Fit:
    """Reach the point by the warm starts that were validated, and so the same kind of optimum."""
    smoothnesses = list(grid.smoothnesses)
    way = smoothnesses[: smoothnesses.index(point["smoothness"]) + 1]
    *_, fit = problem.path(point["rank"], point["ridge"], way, options)
    return fit
