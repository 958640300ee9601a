"""Choose a rank and penalties by their error on held-out rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from seaglass.errors import InputError
from seaglass.tensor.regression.solver import CPRegression, Fit, Smoothness, SolverOptions

SETTINGS = ["rank", "ridge", "smoothness"]
TIE = 1e-4  # errors that differ by less than this share are as good as each other
MOST_SMOOTHNESS = 1e5  # a search extends no further: neighbours' weights are equal by then
Fold = tuple[NDArray, NDArray]  # the rows to fit, and the rows to score


@dataclass(frozen=True)
class ParameterGrid:
    """The ranks and penalties to search, in every combination."""

    ranks: Sequence[int]
    ridges: Sequence[float]
    smoothnesses: Sequence[Smoothness]  # each starts from the fit of the one before
    extends: bool = False  # to ten times the largest λ, for as long as that one is best


def surface(
    x: NDArray,
    y: NDArray,
    laplacians: Mapping[int, sparse.csr_array],
    folds: Iterable[Fold],
    grid: ParameterGrid,
    options: SolverOptions,
    *,
    sample_weight: NDArray | None = None,
    target_mode: int | None = None,
) -> pd.DataFrame:
    """For each point of the grid, its mean squared error over all known held-out targets."""
    folds = list(folds)
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    total = sum((weights[held_out] @ ~np.isnan(y[held_out])).sum() for _, held_out in folds)
    if not total:
        raise InputError("No validation sample has both a target and a weight above zero.")

    def searched(grid: ParameterGrid) -> pd.DataFrame:
        squares, converged = [], []
        for train, held_out in folds:
            problem = CPRegression(
                x, y, laplacians, train, sample_weight=sample_weight, target_mode=target_mode
            )
            fits = [
                fit
                for rank, ridge in product(grid.ranks, grid.ridges)
                for fit in problem.path(rank, ridge, grid.smoothnesses, options)
            ]
            truth, known = y[held_out], ~np.isnan(y[held_out])
            errors = (problem.weights(fit).predict(x, held_out) - truth for fit in fits)
            squares.append([(weights[held_out] @ np.where(known, e**2, 0)).sum() for e in errors])
            converged.append([fit.converged for fit in fits])
        points = product(grid.ranks, grid.ridges, grid.smoothnesses)
        return pd.DataFrame(points, columns=SETTINGS).assign(
            error=np.sum(squares, axis=0) / total, converged=np.all(converged, axis=0)
        )

    points = searched(grid)
    while grid.extends and (further := _next_smoothness(points)):
        beyond = searched(replace(grid, smoothnesses=[further]))
        points = pd.concat([points, beyond], ignore_index=True)
    return points


def _next_smoothness(points: pd.DataFrame) -> float | None:
    """Ten times the largest λ, if that is better than any smaller one by more than a tie."""
    errors = points.groupby("smoothness").error.min()
    largest, gains = errors.index[-1], errors.iloc[-1] * (1 + TIE) < errors.iloc[:-1].min()
    return 10 * largest if gains and largest < MOST_SMOOTHNESS else None


def best_point(points: pd.DataFrame) -> dict:
    """The first of the points whose errors tie for least: a higher rank may add nothing."""
    return points[points.error <= points.error.min() * (1 + TIE)].to_dict("records")[0]


def settings_of(point: Mapping) -> dict:
    """The rank and penalties of a searched point, without its scores."""
    return {name: point[name] for name in SETTINGS if name in point}


def refit(
    problem: CPRegression, point: Mapping, grid: ParameterGrid, options: SolverOptions
) -> Fit:
    """Reach the point by the warm starts that were validated, and so the same kind of optimum."""
    listed, chosen = list(grid.smoothnesses), point["smoothness"]
    way = listed[: listed.index(chosen) + 1] if chosen in listed else [chosen]
    *_, fit = problem.path(point["rank"], point["ridge"], way, options)
    return fit
