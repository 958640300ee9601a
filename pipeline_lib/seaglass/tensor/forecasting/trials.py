"""The models that are compared, each tuned on the same folds and scored on the same rows."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from seaglass.tensor.forecasting.settings import SMOOTHNESSES, Search
from seaglass.tensor.regression import graphs, search
from seaglass.tensor.regression.linear import ridge_path
from seaglass.tensor.regression.solver import CPRegression, SolverOptions
from seaglass.tensor.weights import Weights, inner_products

SHUFFLED = "GRTR with a shuffled graph"
LINEAR_RIDGES = {"LR": [0.0], "L2LR": np.geomspace(1e6, 1e-4, 21).tolist()}
TOLERANCE = 1e-4
ENTITY_MODE = 1  # a panel's modes are lag, entity and field


@dataclass(frozen=True)
class Trial:
    """One regression problem and its split, on which the models are compared."""

    x: NDArray
    y: NDArray
    graphs: Mapping[int, sparse.csr_array]
    parts: Mapping[str, NDArray]  # the rows of "train", and of the other parts to score
    folds: Sequence[search.Fold]  # which choose each model's settings
    truth: NDArray | None = None  # the true weights, where they are known

    @property
    def target_mode(self) -> int | None:
        """The mode whose entries each have their own target, if `y` has a column for each."""
        return ENTITY_MODE if self.y.ndim > 1 else None

    def linear_fits(self, rows: NDArray, ridges: Sequence[float]) -> Sequence[tuple]:
        """For each ridge, the dense weights and the intercept of a linear regression."""
        return ridge_path(self.x, self.y, rows, ridges, target_mode=self.target_mode)

    def predict(self, dense: NDArray, intercept: NDArray | float, rows: NDArray) -> NDArray:
        """A linear model's predictions for these rows."""
        return inner_products(self.x, dense, rows, target_mode=self.target_mode) + intercept


@dataclass(frozen=True)
class TunedModel:
    """One model, tuned and fitted in one trial."""

    surface: pd.DataFrame  # rank, ridge, smoothness, error, converged, seconds
    chosen: dict[str, float]
    weights: Weights | None  # of a tensor model
    converged: bool
    predictions: dict[str, NDArray]  # for each part: rows of truth, prediction and training mean
    facts: dict[str, float]  # parameters, seconds, and weight_mse where the truth is known


def models(has_graph: bool) -> list[str]:
    """The names of the models to compare. Those that smooth need a graph."""
    return ["LR", "L2LR", "TR", "L2TR", *(["GRTR", SHUFFLED] if has_graph else [])]


def main_model(has_graph: bool) -> str:
    """The model that a run saves."""
    return "GRTR" if has_graph else "L2TR"


def slices(model: str, settings: Search) -> dict[str, Search]:
    """The model's grid, cut by rank into pieces that can be searched apart."""
    if model in LINEAR_RIDGES:
        return {model: settings}
    ranks = sorted(set(settings.ranks))
    return {f"{model}, rank {r}": settings.model_copy(update={"ranks": [r]}) for r in ranks}


def tune(trial: Trial, model: str, settings: Search, seed: int) -> pd.DataFrame:
    """The validation error at each point of the model's grid."""
    start = time.thread_time()
    if model in LINEAR_RIDGES:
        points = _linear_surface(trial, LINEAR_RIDGES[model])
    else:
        laplacians, grid, options = _plan(trial, model, settings, seed)
        points = search.surface(
            trial.x, trial.y, laplacians, trial.folds, grid, options, target_mode=trial.target_mode
        )
    return points.assign(seconds=(time.thread_time() - start) / len(points))


def finish(
    trial: Trial, model: str, points: pd.DataFrame, settings: Search, seed: int
) -> TunedModel:
    """Fit the training rows at the best point, and predict every part."""
    start = time.thread_time()
    best, train = search.best_point(points), trial.parts["train"]
    if model in LINEAR_RIDGES:
        ((dense, intercept),) = trial.linear_fits(train, [best["ridge"]])
        weights, converged = None, True
    else:
        laplacians, grid, options = _plan(trial, model, settings, seed)
        problem = CPRegression(trial.x, trial.y, laplacians, train, target_mode=trial.target_mode)
        fit = search.refit(problem, best, grid, options)
        weights, converged = problem.weights(fit), fit.converged
        dense, intercept = weights.dense, weights.intercept
    facts = {
        "parameters": np.size(intercept)
        + (sum(f.size for f in weights.factors) if weights else dense.size),
        "seconds": points.seconds.sum() + time.thread_time() - start,
    }
    if trial.truth is not None:
        facts["weight_mse"] = np.mean((dense - trial.truth) ** 2)
    predictions = {}
    for part, rows in trial.parts.items():
        predicted = trial.predict(dense, intercept, rows)
        mean = np.broadcast_to(np.nanmean(trial.y[train], axis=0), predicted.shape)
        predictions[part] = np.stack([trial.y[rows], predicted, mean])
    return TunedModel(points, search.settings_of(best), weights, converged, predictions, facts)


def run(trial: Trial, model: str, settings: Search, seed: int) -> TunedModel:
    """Tune one model on the validation rows, and fit it at the best point."""
    return finish(trial, model, tune(trial, model, settings, seed), settings, seed)


def _plan(
    trial: Trial, model: str, settings: Search, seed: int
) -> tuple[dict, search.ParameterGrid, SolverOptions]:
    options = SolverOptions(settings.restarts, settings.sweeps, TOLERANCE, seed)
    ranks, ridges = sorted(set(settings.ranks)), sorted(set(settings.ridges), reverse=True)
    if model == "TR":
        return {}, search.ParameterGrid(ranks, [0.0], [0.0]), options
    if model == "L2TR":  # its one penalty gets a finer grid, to make up for having no second
        finer = np.geomspace(2 * ridges[0], ridges[-1], 2 * len(ridges) + 1).tolist()
        return {}, search.ParameterGrid(ranks, finer, [0.0]), options
    chosen = graphs.shuffled(trial.graphs, seed) if model == SHUFFLED else trial.graphs
    smoothnesses = sorted(set(settings.smoothnesses), reverse=True)
    extends = set(smoothnesses) == set(SMOOTHNESSES)  # a user's own list is searched as given
    grid = search.ParameterGrid(ranks, ridges, smoothnesses, extends=extends)
    return graphs.laplacians(chosen, trial.x.shape[1:]), grid, options


def _linear_surface(trial: Trial, ridges: list[float]) -> pd.DataFrame:
    squares = [
        [
            np.nansum((trial.predict(dense, intercept, held_out) - trial.y[held_out]) ** 2)
            for dense, intercept in trial.linear_fits(train, ridges)
        ]
        for train, held_out in trial.folds
    ]
    known = sum(np.isfinite(trial.y[held_out]).sum() for _, held_out in trial.folds)
    return pd.DataFrame({"ridge": ridges, "error": np.sum(squares, 0) / known, "converged": True})
